#include "base/counters.h"

uint64_t counters[COUNTERS];

const char *const counter_names[COUNTERS] = {
    [COUNTER_ALLOCATIONS] = "allocations",
    [COUNTER_REGISTRATIONS] = "registrations",
    [COUNTER_CONNECTIONS] = "connections",
    [COUNTER_EAGER_BYTES] = "eager_bytes",
    [COUNTER_CHUNKED_BYTES] = "chunked_bytes",
    [COUNTER_ABSORBED_BYTES] = "absorbed_bytes",
    [COUNTER_MAPPED_BYTES] = "mapped_bytes",
    [COUNTER_WRITTEN_BYTES] = "written_bytes",
    [COUNTER_READ_BYTES] = "read_bytes",
    [COUNTER_WORK_REQUESTS] = "work_requests",
    [COUNTER_DOORBELLS] = "doorbells",
    [COUNTER_YIELDS] = "yields",
    [COUNTER_STRIPED_BYTES] = "striped_bytes",
    [COUNTER_UNPACKED_KEYS] = "unpacked_keys",
    [COUNTER_WORKER_VISITS] = "worker_visits",
    [COUNTER_WORKER_WAKEUPS] = "worker_wakeups",
    [COUNTER_DEFERRED_BYTES] = "deferred_bytes",
    [COUNTER_GPU_DIRECT_MESSAGES] = "gpu_direct_messages",
    [COUNTER_GPU_COPIED_BYTES] = "gpu_copied_bytes",
    [COUNTER_GPU_STAGED_BYTES] = "gpu_staged_bytes",
    [COUNTER_GPU_STAGED_PIECES] = "gpu_staged_pieces",
    [COUNTER_GPU_LAUNCHES] = "gpu_launches",
    [COUNTER_GPU_MAPPINGS] = "gpu_mappings",
    [COUNTER_VERIFIED_BYTES] = "verified_bytes",
    [COUNTER_SPLIT_MESSAGES] = "split_messages",
    [COUNTER_LOOKUPS] = "lookups",
};
