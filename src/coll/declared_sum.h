/*
 * The persistent, non-blocking sum: the schedule of the blocking one, declared once and advanced by
 * a progress hook. Its requests take their sequence numbers at its start, all at once, so that
 * collectives which the program begins later cannot come between them.
 */
#pragma once

#include "coll/check.h"

/* Steps around the sum, for values that have to be brought to the host and back. */
struct sum_wrapper {
    bool (*before)(struct schedule *schedule);
    bool (*after)(struct schedule *schedule);
    void (*release)(struct sum_wrapper *wrapper);
};

struct declared_sum {
    struct schedule schedule;
    struct hook hook;
    struct completion *completion; /* its handle's */
    struct declared_sum *next;     /* of that handle */
    struct sum_wrapper *wrapper;   /* or NULL */
    struct block *scratch;
    struct coll_call call; /* its last start */
    struct list in_running;
};

extern struct list running_sums;

/* Over all ranks this adds up to zero, if each declared sum was started by all of its members. */
extern int64_t declared_sum_balance;

/* Of doubles in host memory, in place. It takes over the wrapper. NULL when out of memory. */
struct declared_sum *declared_sum_create(struct comm *comm, struct span data,
                                         struct sum_wrapper *wrapper);

/* It may be running only if the connections are closed. */
void declared_sum_destroy(struct declared_sum *sum);

/* When its requests take their numbers, which fixes its place among the collectives. */
static inline void declared_sum_note_call(struct declared_sum *sum)
{
    sum->call.seq = sum->schedule.comm->coll_count;
    coll_note_call(sum->schedule.comm, COLL_DECLARED_SUM, sum->call.signature.bytes, 0);
}

/* Its requests have their numbers, and are prepared. */
void declared_sum_start(struct declared_sum *sum);

/* The timer of all collectives. */
void coll_tick(uint64_t now);
