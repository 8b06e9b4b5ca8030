/* Operations that every member of a communicator calls, in the same order. */
#pragma once

#include "core/comm.h"
#include "gpu.h"

/* Frames carry this, so that ranks in different calls get an error and not each other's data. */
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
    COLLECTIVES
};

struct reduction {
    enum collective collective;
    size_t element_bytes;
    /* `result` is one of the two operands. `lower` always stems from the lower ranks. */
    void (*combine)(void *result, const void *lower, const void *higher, size_t bytes);
    /* In its place: the program's own function, which gets whole buffers. */
    void (*combine_whole)(void *lower_and_result, void *higher);
};

extern const struct reduction sum_of_ints, sum_of_uint64s, sum_of_floats, sum_of_doubles,
    sum_of_long_doubles, max_of_floats, max_of_doubles, min_of_floats, min_of_doubles,
    xor_of_ulongs;

/* The peers of a collective cannot go on without it, so running out of memory ends the job. */
void coll_barrier(struct comm *comm);
void coll_broadcast(struct comm *comm, void *data, size_t bytes, int root);
void coll_reduce(struct comm *comm, void *data, size_t bytes, const struct reduction *reduction);

/* `all` has `bytes` for each rank, and this rank's are in place. */
void coll_allgather(struct comm *comm, void *all, size_t bytes, enum collective collective);

void coll_alltoall(struct comm *comm, char *receive, const char *send, size_t bytes);

/* The new communicator has one user. */
struct comm *coll_split(struct comm *parent, int color, int key);

/*
 * A sum in place that a handle can start again and again. `memory` is NULL unless the values are on
 * a GPU. NULL, with a fault, if memory runs out.
 */
struct task *coll_declare_sum(struct comm *comm, double *values, size_t count,
                              const struct gpu_memory *memory, struct fault *fault);

/* Returns when all ranks have called it, and no message that could still finish is on its way. */
void coll_drain(struct comm *everyone);
