/*
 * How a writer wakes a sleeping progress thread: by a pipe, which the writer opens through /proc.
 *
 * A ring says whether its reader is awake; a new one says no if that rank ever sleeps. Neither side
 * fences, since that would put a cache miss on every start. So a packet that is written just as the
 * reader falls asleep may not wake it, and the reader polls once more after a short sleep.
 */
#pragma once

#include "shm/ring.h"

/* A writer opens the pipe when it first finds the reader asleep, which most never are. */
struct remote_wakeup {
    int pid, descriptor; /* in that process; -1 if it has none */
    int opened;          /* or -1 */
};

/* -1 if it fails. */
int wakeup_create(void);
void wakeup_close(int wakeup);

/*
 * A writer in another user namespace cannot open the pipe, nor can any if its owner is not
 * dumpable. The ring then says so, and once its sleep has timed out the reader sleeps only briefly.
 */
COLD void wakeup_send(struct remote_wakeup *wakeup, struct ring *ring);
void wakeup_drain(int wakeup);

/* Asks the writer for a wake-up. False if it cannot give one. */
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
