/* Operations that every member of a communicator calls, in the same order. */
#pragma once

#include "gpu.h"
#include "match/comm.h"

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
                              const struct gpu_memory *memory, struct errmsg *err);

/*
 * The end of init. It brings up the connections that finalize will need anyway, so that every rank
 * has a peer that would notice its death, even if it dies before its first message.
 */
void coll_meet(struct comm *everyone);

/* Returns when all ranks have called it, and no message that could still finish is on its way. */
void coll_drain(struct comm *everyone);
