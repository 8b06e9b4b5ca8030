/*
 * The library's one lock, which exists only at QMP_THREAD_MULTIPLE or with a progress thread. It
 * serves threads in order of arrival, so a thread that waits for a message cannot keep out the one
 * that would send it.
 */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

struct lock {
    bool is_needed; /* set before a second thread can call */
    /* The entry points may go straight in; they say when. Relaxed: only one thread sees it true. */
    atomic_bool is_bypassed;
    _Atomic uint32_t next_ticket;
    _Atomic uint32_t serving;
};

extern struct lock lock;

/* From any thread: makes the program's next call take the slow path. api/api.c has the order. */
static inline void lock_end_bypass(void)
{
    atomic_store_explicit(&lock.is_bypassed, false, memory_order_seq_cst);
}

static inline void lock_require(void)
{
    if (!lock.is_needed) /* else other threads may be reading it */
        lock.is_needed = true;
    lock_end_bypass();
}

void lock_await(uint32_t ticket);

static inline void lock_acquire(void)
{
    if (!lock.is_needed)
        return;
    uint32_t ticket = atomic_fetch_add_explicit(&lock.next_ticket, 1, memory_order_relaxed);

    /* Acquire: pairs with the release below, so we see all that the last holder did. */
    if (unlikely(atomic_load_explicit(&lock.serving, memory_order_acquire) != ticket))
        lock_await(ticket);
}

static inline uint32_t lock_successor(void)
{
    return atomic_load_explicit(&lock.serving, memory_order_relaxed) + 1;
}

static inline void lock_release(void)
{
    if (lock.is_needed)
        atomic_store_explicit(&lock.serving, lock_successor(), memory_order_release);
}

/* Takes the lock only if that needs no waiting. */
static inline bool lock_try(void)
{
    /* Acquire: as in lock_acquire. While the two counters are equal, nobody can release. */
    uint32_t ticket = atomic_load_explicit(&lock.serving, memory_order_acquire);

    return atomic_compare_exchange_strong_explicit(&lock.next_ticket, &ticket, ticket + 1,
                                                   memory_order_relaxed, memory_order_relaxed);
}

/* For the holder: whether another thread waits. */
static inline bool lock_is_wanted(void)
{
    return lock.is_needed &&
           atomic_load_explicit(&lock.next_ticket, memory_order_relaxed) != lock_successor();
}

/* Lets waiting threads have their turn. Costs no atomic write when there are none. */
static inline void lock_pass_on(void)
{
    if (lock_is_wanted()) {
        lock_release();
        lock_acquire();
    }
}
