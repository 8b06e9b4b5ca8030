/* Operations that every member of a communicator calls, in the same order. */
#pragma once

#include "match/comm.h"

enum coll_op {
    COLL_BARRIER = COLL_OP_NONE + 1,
    COLL_BROADCAST,
    COLL_ALLGATHER,
    COLL_ALLTOALL,
    COLL_SPLIT,
    COLL_FINALIZE,
    COLL_SUM_INT,
    COLL_SUM_UINT64,
    COLL_SUM_FLOAT,
    COLL_SUM_DOUBLE,
    COLL_SUM_LONG_DOUBLE,
    COLL_MAX_FLOAT,
    COLL_MAX_DOUBLE,
    COLL_MIN_FLOAT,
    COLL_MIN_DOUBLE,
    COLL_XOR_ULONG,
    COLL_BINARY_REDUCTION,
    COLL_DECLARED_SUM,
    COLL_PROPOSAL,
    COLL_INIT,
    COLL_BIND, /* no collective, but its messages must not be taken for the program's either */
    COLL_OPS
};

/*
 * A frame has this in the bits above its operation. Ranks that disagree on a length may choose
 * different algorithms, and a message of one may be as long as one of the other.
 */
enum coll_algorithm {
    COLL_WHOLE,
    COLL_SEGMENTED,
    COLL_PIPELINED,
    COLL_ROOT,    /* the number of a broadcast's root */
    COLL_RADIX_2, /* these three go by host */
    COLL_RADIX_4,
    COLL_RADIX_8,
};

enum { COLL_OP_LIMIT = 32 };

_Static_assert((int)COLL_OPS <= COLL_OP_LIMIT && COLL_RADIX_8 < (UINT8_MAX + 1) / COLL_OP_LIMIT,
               "both fit a frame's byte");

static inline enum coll_op coll_op_of(unsigned with_algorithm)
{
    return (enum coll_op)(with_algorithm % COLL_OP_LIMIT);
}

struct reduction {
    enum coll_op coll_op;
    size_t element_bytes;
    /* `result` is one of the two operands. `lower` always stems from the lower ranks. */
    void (*combine)(void *result, const void *lower, const void *higher, size_t bytes);
    /* In its place: the program's own function, which gets whole buffers. */
    void (*combine_whole)(void *lower_and_result, void *higher);
};

extern const struct reduction sum_of_ints, sum_of_uint64s, sum_of_floats, sum_of_doubles,
    sum_of_long_doubles, max_of_floats, max_of_doubles, min_of_floats, min_of_doubles,
    xor_of_ulongs;

/* In init, if the job has a network: tells all ranks each other's hosts. Until then, all is flat.
 */
void coll_meet(struct comm *everyone);
void coll_close(void);

/* The peers of a collective cannot go on without it, so running out of memory ends the job. */
void coll_barrier(struct comm *comm, enum coll_op coll_op);
void coll_broadcast(struct comm *comm, void *data, size_t bytes, int root);
void coll_reduce(struct comm *comm, void *data, size_t bytes, const struct reduction *reduction);

/* `all` has `bytes` for each rank, and this rank's are in place. */
void coll_allgather(struct comm *comm, void *all, size_t bytes, enum coll_op coll_op);

void coll_alltoall(struct comm *comm, char *receive, const char *send, size_t bytes);

/* The new communicator has one user. */
struct comm *coll_split(struct comm *parent, int color, int key);
