/*
 * Which collective a rank is in. Frames carry the operation, so ranks that disagree mostly find out
 * from the first that meets a receive. Where none does, as when both wait, a rank that has waited
 * for long *declares* its call to the peers that it waits for, and they compare it with their own.
 */
#pragma once

#include "base/compiler.h"

enum collective {
    COLLECTIVE_BARRIER = 1,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_ALLGATHER,
    COLLECTIVE_ALLTOALL,
    COLLECTIVE_SPLIT,
    COLLECTIVE_FINALIZE,
    COLLECTIVE_SUM_INT,
    COLLECTIVE_SUM_UINT64,
    COLLECTIVE_SUM_FLOAT,
    COLLECTIVE_SUM_DOUBLE,
    COLLECTIVE_SUM_LONG_DOUBLE,
    COLLECTIVE_MAX_FLOAT,
    COLLECTIVE_MAX_DOUBLE,
    COLLECTIVE_MIN_FLOAT,
    COLLECTIVE_MIN_DOUBLE,
    COLLECTIVE_XOR_ULONG,
    COLLECTIVE_BINARY_REDUCTION,
    COLLECTIVE_DECLARED_SUM,
    COLLECTIVE_PROPOSAL,
    COLLECTIVE_INIT,
    COLLECTIVES
};

/* Set in the tag when long data is cut up, since a piece may be as long as another rank's whole. */
enum { TAG_IN_PIECES = 0x80 };

struct call {
    uint64_t bytes;
    int32_t root;
    uint32_t collective;
};

enum { CALLS_KEPT = 16 };

/* The collectives of one communicator, with the starts of declared sums. */
struct call_log {
    uint32_t count;
    struct call last[CALLS_KEPT];
};

/* What a peer has declared, until this rank has got as far. */
struct declaration {
    uint64_t comm_id;
    uint32_t number;
    bool is_blocked;  /* it can do nothing more until this rank makes that call */
    struct call call; /* without a collective if there is none */
};

static inline void call_begin(struct call_log *log, enum collective collective, size_t bytes,
                              int root)
{
    log->last[log->count++ % CALLS_KEPT] = (struct call){bytes, root, collective};
}

static inline const struct call *call_current(const struct call_log *log)
{
    return &log->last[(log->count - 1) % CALLS_KEPT];
}

struct comm;
struct frame;
struct peer;

const char *call_name(unsigned tag);

COLD _Noreturn void call_report_other(unsigned own_tag, const struct peer *peer, unsigned its_tag);

/* False if the connection is full. */
bool call_declare(const struct comm *comm, struct peer *peer, bool awaits_its_message);
void call_on_declaration(struct peer *peer, const struct frame *frame);
void call_on_absence(struct peer *peer, const struct frame *frame);

/* For a blocking call that awaits this peer's message. Ends the job if the peer awaits ours. */
void call_check_for_deadlock(const struct comm *comm, struct peer *peer);

/* Ends the job if a peer has declared another call than this rank has made in its place. */
void calls_compare(void);
