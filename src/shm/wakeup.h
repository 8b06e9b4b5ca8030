/*
 * How a writer wakes a rank whose worker sleeps: a pipe, which the writer opens through /proc.
 *
 * A ring says whether its reader is awake; a new one says no if that rank ever sleeps. Neither side
 * fences, since that would put a cache miss on every start. So a packet that is written just as the
 * reader dozes off may not ring, and the reader looks once more after a short nap.
 */
#pragma once

#include "shm/ring.h"

/* A writer opens it when it first finds the reader asleep, which most never are. */
struct remote_bell {
    int pid, descriptor; /* in that process; -1 if it has none */
    int opened;          /* or -1 */
};

/* -1 if it fails. */
int bell_create(void);
void bell_close(int bell);

/*
 * A writer in another user namespace cannot open it, nor can any if its owner is not dumpable. The
 * ring then says so, and the worker, once its sleep has timed out, only naps from then on.
 */
COLD void bell_ring(struct remote_bell *bell, struct ring *ring);
void bell_silence(int bell);

/* False if the writer cannot ring. */
static inline bool bell_await(struct ring *ring)
{
    if (atomic_load_explicit(&ring->is_reader_awake, memory_order_relaxed))
        atomic_store_explicit(&ring->is_reader_awake, 0, memory_order_relaxed);
    return !atomic_load_explicit(&ring->is_writer_mute, memory_order_relaxed);
}

static inline void bell_ring_if_asleep(struct remote_bell *bell, struct ring *ring)
{
    if (likely(atomic_load_explicit(&ring->is_reader_awake, memory_order_relaxed)))
        return;
    atomic_store_explicit(&ring->is_reader_awake, 1, memory_order_relaxed);
    bell_ring(bell, ring);
}
