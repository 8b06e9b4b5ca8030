/*
 * How a writer wakes a rank whose worker sleeps: a pipe, which the writer opens through /proc.
 *
 * A ring says whether its reader is awake; a new one says no. Neither side fences, since that would
 * put a cache miss on every start. So a packet that is written just as the reader dozes off may not
 * ring, and the reader looks once more after a short nap.
 */
#pragma once

#include "shm/ring.h"

/* Both give -1 if they fail. The worker then finds its packets only when its sleep times out. */
int bell_create(void);
int bell_open(int pid, int descriptor);

void bell_close(int bell);

COLD void bell_ring(int bell);
void bell_silence(int bell);

static inline void bell_await(struct ring *ring)
{
    if (atomic_load_explicit(&ring->is_reader_awake, memory_order_relaxed))
        atomic_store_explicit(&ring->is_reader_awake, 0, memory_order_relaxed);
}

static inline void bell_ring_if_asleep(int bell, struct ring *ring)
{
    if (likely(atomic_load_explicit(&ring->is_reader_awake, memory_order_relaxed)))
        return;
    atomic_store_explicit(&ring->is_reader_awake, 1, memory_order_relaxed);
    bell_ring(bell);
}
