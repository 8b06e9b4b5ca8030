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
struct remote_wakeup {
    int pid, descriptor; /* in that process; -1 if it has none */
    int opened;          /* or -1 */
};

/* -1 if it fails. */
int wakeup_create(void);
void wakeup_close(int wakeup);

/*
 * A writer in another user namespace cannot open it, nor can any if its owner is not dumpable. The
 * ring then says so, and the worker, once its sleep has timed out, only naps from then on.
 */
COLD void wakeup_send(struct remote_wakeup *wakeup, struct ring *ring);
void wakeup_drain(int wakeup);

/* False if the writer cannot ring. */
static inline bool wakeup_arm(struct ring *ring)
{
    if (atomic_load_explicit(&ring->is_reader_awake, memory_order_relaxed))
        atomic_store_explicit(&ring->is_reader_awake, 0, memory_order_relaxed);
    return !atomic_load_explicit(&ring->writer_cannot_wake, memory_order_relaxed);
}

static inline void wakeup_if_asleep(struct remote_wakeup *wakeup, struct ring *ring)
{
    if (likely(atomic_load_explicit(&ring->is_reader_awake, memory_order_relaxed)))
        return;
    atomic_store_explicit(&ring->is_reader_awake, 1, memory_order_relaxed);
    wakeup_send(wakeup, ring);
}
