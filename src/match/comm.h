/* A communicator: some of the job's ranks in an order, with their own match queues and topology. */
#pragma once

#include "base/hash.h"
#include "base/list.h"
#include "base/slab.h"
#include "match/topology.h"
#include "peer/peer.h"

enum { SIGNATURES_KEPT = 16 };

struct comm {
    uint64_t id; /* the same on all members, and never used again; its low bits are zero */
    int rank, size;
    int *members;         /* their ranks in the job, or NULL where those are the same */
    size_t users;         /* the program, and each request of a handle */
    size_t passive_users; /* those of them that will start nothing: they only run to their end */
    bool is_closed;       /* there are no others, so no further receive can start */
    struct list peers;    /* struct comm_peer */
    struct list in_job;
    struct hash_node by_id;
    struct topology topology;
    uint32_t coll_count; /* its collectives so far, with the starts of declared sums */
    struct coll_signature signatures[SIGNATURES_KEPT]; /* of the last of them */

    /* What its collectives keep; each may be NULL. */
    struct host_map *hosts; /* if it has `members` */
    void (*free_hosts)(struct host_map *map);
    struct short_reduction *short_reduction;
    struct kept_reduction *kept_reductions;
    void (*free_reductions)(struct comm *comm);

    int color, key, colors; /* of the split that made it */
    void *native;           /* the runtime's form of it, or NULL */
    bool is_freed;          /* by the program */
    unsigned roles;         /* how many of allocated, job and default it is */
};

enum { COMM_ID_OF_EVERYONE = 0, COMM_SERIALS_AT_INIT = 3 };
#define COMM_SERIALS_FOR_SPLITS (UINT32_C(1) << 30) /* the rest are for bound pairs */
#define COMM_SERIAL_LIMIT (UINT32_C(1) << 31)

/* Its first member's rank in the job, and a number which that rank uses only once. */
static inline uint64_t comm_id(int leader, uint32_t serial)
{
    return (uint64_t)leader << 33 | (uint64_t)serial << 2;
}

static inline uint32_t comm_serial(uint64_t id)
{
    return (uint32_t)(id >> 2) % COMM_SERIAL_LIMIT;
}

extern struct slab comm_records;
extern struct list comms;

/* With one user. Takes over `members`, unless memory runs out: then it returns NULL. */
struct comm *comm_create(uint64_t id, int rank, int size, int *members);

/* Drops the messages that can get no receive any more, and with the last user all else too. */
void comm_close(struct comm *comm);

static inline void comm_drop(struct comm *comm)
{
    if (unlikely(--comm->users == comm->passive_users))
        comm_close(comm);
}

/* For a user that it has. One that is passive has to become active again before it drops it. */
static inline void comm_set_user_passive(struct comm *comm, bool is_passive)
{
    if (!is_passive)
        comm->passive_users--;
    else if (++comm->passive_users == comm->users)
        comm_close(comm);
}

static inline int comm_member(const struct comm *comm, int rank)
{
    return comm->members ? comm->members[rank] : rank;
}

struct comm *comm_find(uint64_t id);

/* Appends its name in words. */
void comm_describe(const struct comm *comm, struct errmsg *text);

void comms_close(void);
