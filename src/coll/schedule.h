/*
 * The engine of all collectives. An algorithm only builds a schedule, which is this rank's steps in
 * order. A round is any number of sends and receives at once, a wait, and any number of reductions
 * and copies.
 */
#pragma once

#include "coll/coll.h"
#include "proto/request.h"

/* Up and down a tree over 2^31 ranks, with a send, a receive, a wait and a reduction each way. */
enum { TREE_LEVELS_MAX = 31, TREE_STEPS_MAX = 2 * 4 * TREE_LEVELS_MAX };

enum { PIPELINE_DEPTH = 4 };

struct span {
    char *start;
    size_t bytes;
};

struct schedule;

enum step_type {
    STEP_SEND,
    STEP_RECV,
    STEP_WAIT,
    STEP_WAIT_FOR,      /* only for the messages in `awaited` */
    STEP_REDUCE_LOWER,  /* `data` is the lower operand, and `target` the other and the result */
    STEP_REDUCE_HIGHER, /* it is the higher one */
    STEP_COPY,          /* from `data` to `target` */
    STEP_CALL,          /* on every pass, until it returns true; only with a completion hook */
    STEP_END,
};

struct step {
    uint8_t type;
    bool is_short; /* see eager.h */
    int rank;      /* in the communicator */
    struct span data;
    union {
        struct request *request; /* NULL until it starts, unless the schedule is declared */
        char *target;
        struct {
            int back, count; /* adjacent steps, the first of which is so far before this one */
        } awaited;
        bool (*call)(struct schedule *schedule);
    };
};

struct schedule {
    struct step *steps, *next; /* while it is being built, `next` is its end */
    struct completion completion;
    struct request *short_recv; /* of this round, or NULL */
    const struct step *waiting; /* the STEP_WAIT_FOR that it is at */
    struct request *requests;   /* those that exist: all if it is declared, else this round's */
    struct comm *comm;
    const struct reduction *reduction;
    uint8_t coll_op;
    bool is_declared;
    bool has_seqs;       /* its requests are given their sequence numbers before it starts */
    uint64_t check_time; /* 0 until a wait has lasted; the highest once COLL_CHECK has gone */
};

/* `steps` has room for all that will be added, and for the end. */
static inline struct schedule schedule_in(struct step *steps, struct comm *comm,
                                          enum coll_op coll_op)
{
    return (struct schedule){steps, steps, .comm = comm, .coll_op = (uint8_t)coll_op};
}

/* Once, before it runs. */
static inline void schedule_set_algorithm(struct schedule *schedule, enum coll_algorithm algorithm)
{
    schedule->coll_op = (uint8_t)(schedule->coll_op + algorithm * COLL_OP_LIMIT);
}

/* Combines `own` with `other`, in place. */
static inline struct step step_reduce(bool is_own_lower, char *own, struct span other)
{
    return (struct step){is_own_lower ? STEP_REDUCE_HIGHER : STEP_REDUCE_LOWER, .data = other,
                         .target = own};
}

static inline void schedule_add(struct schedule *schedule, struct step step)
{
    *schedule->next++ = step;
}

static inline void schedule_send(struct schedule *schedule, int to, struct span data)
{
    schedule_add(schedule, (struct step){STEP_SEND, .rank = to, data});
}

static inline void schedule_recv(struct schedule *schedule, int from, struct span data)
{
    schedule_add(schedule, (struct step){STEP_RECV, .rank = from, data});
}

static inline void schedule_wait(struct schedule *schedule)
{
    schedule_add(schedule, (struct step){STEP_WAIT});
}

/* A whole round. The send goes first: the receive is then set up while the data is in flight. */
static inline void schedule_exchange(struct schedule *schedule, int partner, struct span send,
                                     struct span recv)
{
    schedule_send(schedule, partner, send);
    schedule_recv(schedule, partner, recv);
    schedule_wait(schedule);
}

/*
 * Adds the steps of independent schedules, a round of each in turn. Each waits only for its own
 * messages. All must have the same rounds, and so must their counterparts on other ranks.
 */
void schedule_interleave(struct schedule *schedule, const struct schedule parts[PIPELINE_DEPTH]);

/* Ends the building, and runs it once. */
void schedule_run(struct schedule *schedule);

/*
 * Ends the building, and declares its requests, so that it can run again and again. It must not
 * move afterwards. If memory runs out, it still has to be released.
 */
bool schedule_declare(struct schedule *schedule);
void schedule_release(struct schedule *schedule);

/* Runs a declared one from its beginning to its end, as a call with this length. */
void schedule_repeat(struct schedule *schedule, size_t bytes);

/* Goes on from `next` as far as it can without waiting, and returns whether that was the end. */
bool schedule_advance(struct schedule *schedule);
