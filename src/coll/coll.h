/* Operations that every member of a communicator calls, in the same order. */
#pragma once

#include "core/comm.h"

/* Frames carry this, so that ranks in different calls get an error and not each other's data. */
enum collective {
    COLLECTIVE_BARRIER = 1,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_SUM_DOUBLE,
    COLLECTIVE_FINALIZE,
    COLLECTIVES
};

struct reduction {
    enum collective collective;
    size_t element_bytes;
    /* `result` is one of the two operands. `lower` always stems from the lower ranks. */
    void (*combine)(void *result, const void *lower, const void *higher, size_t bytes);
};

extern const struct reduction sum_of_doubles;

/* The peers of a collective cannot go on without it, so running out of memory ends the job. */
void coll_barrier(struct comm *comm);
void coll_broadcast(struct comm *comm, void *data, size_t bytes, int root);
void coll_reduce(struct comm *comm, void *data, size_t bytes, const struct reduction *reduction);

/* Returns when all ranks have called it, and no message that could still finish is on its way. */
void coll_drain(struct comm *everyone);
