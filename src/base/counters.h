/* Event counts, for users who want to know which way their messages went and for tests. */
#pragma once

#include <stdint.h>

#define COUNTER_TABLE(X)                                      \
    X(COUNTER_ALLOCATIONS, "allocations")                     \
    X(COUNTER_REGISTRATIONS, "registrations")                 \
    X(COUNTER_CONNECTIONS, "connections")                     \
    X(COUNTER_EAGER_BYTES, "eager_bytes")                     \
    X(COUNTER_CHUNKED_BYTES, "chunked_bytes")                 \
    X(COUNTER_ABSORBED_BYTES, "absorbed_bytes")               \
    X(COUNTER_MAPPED_BYTES, "mapped_bytes")                   \
    X(COUNTER_WRITTEN_BYTES, "written_bytes")                 \
    X(COUNTER_READ_BYTES, "read_bytes")                       \
    X(COUNTER_WORK_REQUESTS, "work_requests")                 \
    X(COUNTER_DOORBELLS, "doorbells")                         \
    X(COUNTER_YIELDS, "yields")                               \
    X(COUNTER_STRIPED_BYTES, "striped_bytes")                 \
    X(COUNTER_UNPACKED_KEYS, "unpacked_keys")                 \
    X(COUNTER_WORKER_VISITS, "worker_visits")                 \
    X(COUNTER_WORKER_WAKEUPS, "worker_wakeups")               \
    X(COUNTER_DEFERRED_BYTES, "deferred_bytes")               \
    X(COUNTER_GPU_DIRECT_MESSAGES, "gpu_direct_messages")     \
    X(COUNTER_GPU_COPIED_BYTES, "gpu_copied_bytes")           \
    X(COUNTER_GPU_STAGED_BYTES, "gpu_staged_bytes")           \
    X(COUNTER_GPU_STAGED_PIECES, "gpu_staged_pieces")         \
    X(COUNTER_GPU_LAUNCHES, "gpu_launches")                   \
    X(COUNTER_GPU_MAPPINGS, "gpu_mappings")                   \
    X(COUNTER_VERIFIED_BYTES, "verified_bytes")               \
    X(COUNTER_SPLIT_MESSAGES, "split_messages")               \
    X(COUNTER_LOOKUPS, "lookups")                             \
    X(COUNTER_SINGLE_COPY_BYTES, "single_copy_bytes")         \
    X(COUNTER_CACHE_PINNED_BYTES, "cache_pinned_bytes")       \
    X(COUNTER_CACHE_INVALIDATIONS, "cache_invalidations")     \
    X(COUNTER_CACHE_EVICTIONS, "cache_evictions")             \
    X(COUNTER_CHANNELS, "channels")                           \
    X(COUNTER_LINGERS, "lingers")                             \
    X(COUNTER_ZERO_COPY_EAGER_BYTES, "zero_copy_eager_bytes") \
    X(COUNTER_DISCONNECTIONS, "disconnections")               \
    X(COUNTER_PUBLISHED_BYTES, "published_bytes")             \
    X(COUNTER_COLLECTIVE_STEPS, "collective_steps")           \
    X(COUNTER_GPU_PINNED_BYTES, "gpu_pinned_bytes")           \
    X(COUNTER_GPU_FLUSHES, "gpu_flushes")

#define COUNTER_ID(id, name) id,

enum counter { COUNTER_TABLE(COUNTER_ID) COUNTERS };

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
