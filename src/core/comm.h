/* A communicator: some of the job's ranks in an order, with lanes and a topology of their own. */
#pragma once

#include "base/list.h"
#include "core/topology.h"

struct comm {
    uint64_t id; /* the same on all members, and never used again; its low bits are zero */
    int rank, size;
    int *members; /* their ranks in the job, or NULL where those are the same */
    size_t users; /* the program, and each message of a handle */
    struct list channels;
    struct list in_job;
    struct topology topology;
};

/* With one user. Takes over `members`, unless memory runs out: then it returns NULL. */
struct comm *comm_create(uint64_t id, int rank, int size, int *members);

void comm_destroy(struct comm *comm);

static inline void comm_drop(struct comm *comm)
{
    if (unlikely(--comm->users == 0))
        comm_destroy(comm);
}

static inline int comm_member(const struct comm *comm, int rank)
{
    return comm->members ? comm->members[rank] : rank;
}

struct comm *comm_find(uint64_t id);

void comms_close(void);
