/* Event counts, for users who want to know which way their messages went and for tests. */
#pragma once

#include <stdint.h>

enum counter {
    COUNTER_ALLOCATIONS,
    COUNTER_REGISTRATIONS,
    COUNTER_CONNECTIONS,
    COUNTER_EAGER_BYTES,
    COUNTER_CHUNKED_BYTES,
    COUNTER_ABSORBED_BYTES,
    COUNTER_MAPPED_BYTES,
    COUNTER_WRITTEN_BYTES,
    COUNTER_READ_BYTES,
    COUNTER_WORK_REQUESTS,
    COUNTER_DOORBELLS,
    COUNTER_YIELDS,
    COUNTER_STRIPED_BYTES,
    COUNTER_UNPACKED_KEYS,
    COUNTER_WORKER_VISITS,
    COUNTER_WORKER_WAKEUPS,
    COUNTER_DEFERRED_BYTES,
    COUNTER_GPU_DIRECT_MESSAGES,
    COUNTER_GPU_COPIED_BYTES,
    COUNTER_GPU_STAGED_BYTES,
    COUNTER_GPU_STAGED_PIECES,
    COUNTER_GPU_LAUNCHES,
    COUNTER_GPU_MAPPINGS,
    COUNTER_VERIFIED_BYTES,
    COUNTER_SPLIT_MESSAGES,
    COUNTER_LOOKUPS,
    COUNTER_SINGLE_COPY_BYTES,
    COUNTER_CACHE_PINNED_BYTES,
    COUNTER_CACHE_INVALIDATIONS,
    COUNTER_CACHE_EVICTIONS,
    COUNTERS
};

extern uint64_t counters[COUNTERS];
extern const char *const counter_names[COUNTERS];

static inline void counter_add(enum counter counter, uint64_t amount)
{
    counters[counter] += amount;
}

/* For a counter that is only ever changed this way, without the library's lock. */
static inline void counter_add_from_any_thread(enum counter counter, uint64_t amount)
{
    __atomic_fetch_add(&counters[counter], amount, __ATOMIC_RELAXED);
}

static inline uint64_t counter_read(enum counter counter)
{
    return __atomic_load_n(&counters[counter], __ATOMIC_RELAXED);
}
