/*
 * A rank's inbox is sparse shared memory: a door, then one ring for each rank that has written to
 * it. A writer claims a ring by itself, so first contact needs no answer.
 */
#pragma once

#include "base/errmsg.h"
#include "shm/ring.h"

enum { INBOX_RINGS_MAX = 4096 };

struct inbox_address {
    uint64_t secret;
    int32_t id; /* of the shared pages */
    uint32_t unused;
};

struct door {
    uint64_t secret; /* tells the inbox from whatever else a recycled id may hold */
    uint32_t ring_count;
    _Atomic uint32_t claimed;
    _Atomic uint32_t has_sleeper;              /* relaxed: see wakeup.h */
    _Atomic uint32_t writers[INBOX_RINGS_MAX]; /* the rank plus one, or 0 */
};

struct inbox {
    struct inbox_address address;
    struct door *door;
};

bool inbox_create(struct inbox *inbox, size_t possible_writers, struct errmsg *err);
void inbox_destroy(struct inbox *inbox);

/* The rank that has claimed this ring, or -1. Acquire: pairs with the release of the claim. */
static inline int inbox_writer(const struct inbox *inbox, size_t ring)
{
    if (unlikely(ring >= INBOX_RINGS_MAX))
        return -1;
    return (int)atomic_load_explicit(&inbox->door->writers[ring], memory_order_acquire) - 1;
}

struct ring *inbox_map_ring(const struct inbox *inbox, size_t ring, struct errmsg *err);

/* Claims and maps a ring in another rank's inbox. */
struct ring *inbox_claim_ring(const struct inbox_address *address, int own_rank,
                              struct errmsg *err);

void inbox_unmap_ring(struct ring *ring);
