/*
 * A rank's receive FIFOs are sparse shared memory: a control block, then one ring for each rank
 * that has written to it. A writer claims a ring by itself, so first contact needs no answer.
 */
#pragma once

#include "base/errmsg.h"
#include "shm/ring.h"

enum { RX_FIFOS_MAX = 4096 };

struct rx_fifos_address {
    uint64_t cookie;
    int32_t id; /* of the shared pages */
    uint32_t unused;
};

struct control_block {
    uint64_t cookie; /* tells these FIFOs from whatever else a recycled id may hold */
    uint32_t ring_count;
    _Atomic uint32_t claimed;
    _Atomic uint32_t reader_sleeps;         /* relaxed: see wakeup.h */
    _Atomic uint32_t writers[RX_FIFOS_MAX]; /* the rank plus one, or 0 */
};

struct rx_fifos {
    struct rx_fifos_address address;
    struct control_block *control;
};

bool rx_fifos_create(struct rx_fifos *fifos, size_t possible_writers, struct errmsg *err);
void rx_fifos_destroy(struct rx_fifos *fifos);

/* The rank that has claimed this ring, or -1. Acquire: pairs with the release of the claim. */
static inline int rx_fifos_writer(const struct rx_fifos *fifos, size_t ring)
{
    if (unlikely(ring >= RX_FIFOS_MAX))
        return -1;
    return (int)atomic_load_explicit(&fifos->control->writers[ring], memory_order_acquire) - 1;
}

struct ring *rx_fifos_map_ring(const struct rx_fifos *fifos, size_t ring, struct errmsg *err);

/* Claims and maps a ring among another rank's receive FIFOs. */
struct ring *rx_fifos_claim_ring(const struct rx_fifos_address *address, int own_rank,
                                 struct errmsg *err);

void rx_fifos_unmap_ring(struct ring *ring);
