/*
 * The interface to a GPU driver, which knows nothing of requests. The layers above serialise all
 * calls but the two on a program's stream. A failure of work that has been queued cannot be mended,
 * so the calls that return nothing end the job.
 */
#pragma once

#include "base/errmsg.h"
#include "pack_desc.h"

enum { GPU_NAME_BYTES = 16, GPU_FLAGS = 8192 };

/* One context on one GPU. The driver embeds it in its own state. */
struct gpu {
    char name[GPU_NAME_BYTES]; /* its PCI address */
    struct device_pool *pool;  /* belongs to the layers above */
};

/* One allocation. */
struct gpu_memory {
    struct gpu *gpu;
    char *start;
    size_t bytes;
    uint64_t id; /* addresses are reused, but an id never is */
    bool is_managed, is_exportable, is_rdma_capable;
    bool copies_are_synchronous; /* else a program's "synchronous" copy may return early */
};

/* What another process of the host needs to map an allocation. */
struct gpu_export {
    char handle[64];
    char gpu_name[GPU_NAME_BYTES];
};

enum location { LOCATION_HOST, LOCATION_GPU, LOCATION_UNUSABLE };

/* Each queue runs in order, concurrently with the other and with the program's streams. */
enum gpu_queue { QUEUE_OUT, QUEUE_IN, GPU_QUEUES };

enum rdma_use { RDMA_SOURCE, RDMA_TARGET };

struct gpu_summary {
    char name[GPU_NAME_BYTES];
    char model[80];
    bool has_dma_buf;
    struct errmsg no_rdma_reason; /* or "" */
};

struct gpu_driver {
    /* Whether the program has loaded CUDA. It takes some tens of nanoseconds, and loads nothing. */
    bool (*is_in_use)(void);
    /* Pinned memory counts as host memory. Only LOCATION_UNUSABLE sets `err`. */
    enum location (*locate)(const void *address, struct gpu_memory *memory, struct errmsg *err);
    uint64_t (*id_of)(const void *address);
    /* The calling thread's GPU. A thread without one gets the first only with `may_choose`. */
    struct gpu *(*current)(bool may_choose, struct errmsg *err);
    /* For qmp-info. It starts the driver, but creates no context. */
    size_t (*list)(struct gpu_summary gpus[], size_t room, struct errmsg *err);

    /*
     * `unpin` waits for all work on the GPU. So do `release` and `unmap`, but in the background;
     * meanwhile the driver may hold up other calls.
     */
    void *(*allocate)(struct gpu *gpu, size_t bytes, struct errmsg *err);
    void (*release)(struct gpu *gpu, void *start);
    bool (*pin)(struct gpu *gpu, void *start, size_t bytes, struct errmsg *err);
    void (*unpin)(struct gpu *gpu, void *start);

    bool (*export)(const struct gpu_memory *memory, struct gpu_export *export, struct errmsg *err);
    char *(*map)(struct gpu *gpu, const struct gpu_export *export, struct errmsg *err);
    uint64_t (*unmap)(struct gpu *gpu, char *start);
    bool (*has_unmapped)(uint64_t unmap_id);
    /* Waits for the background frees and unmaps, and returns whether any were left. */
    bool (*finish_deferred_frees)(void);

    /* With `is_forced` it objects only to what cannot work, and not to what may be slow. */
    bool (*allows_rdma)(const struct gpu_memory *memory, enum rdma_use use, bool is_forced,
                        struct errmsg *err);
    /* A descriptor for the host pages that hold the range, or -1. */
    int (*open_dma_buf)(struct gpu *gpu, const char *start, size_t bytes, struct errmsg *err);
    /* Whether adapters take device addresses like any other. */
    bool (*has_peer_memory)(void);
    /* Makes what adapters have written visible to all work on the GPU. */
    void (*flush_rdma)(struct gpu *gpu);

    bool (*load_kernels)(struct gpu *gpu, struct errmsg *err);
    /* Descriptors are batched into one launch, until the queue's next copy or event. */
    void (*queue_pack)(struct gpu *gpu, enum gpu_queue queue, const struct pack_desc *desc);
    void (*copy)(struct gpu *gpu, enum gpu_queue queue, void *to, const void *from, size_t bytes);
    uint32_t (*record_event)(struct gpu *gpu, enum gpu_queue queue);
    /* Whether all that was queued before the event is complete. It does not call CUDA. */
    bool (*query_event)(struct gpu *gpu, enum gpu_queue queue, uint32_t event);
    /* Detects GPUs that have failed or stalled. */
    void (*tick)(uint64_t now);

    /* GPU_FLAGS words, at first zero, that the host and all GPUs see. Call `current` first. */
    _Atomic uint32_t *(*flags)(void);
    /* On the program's stream, which may block when it is full. A wait is for at least `value`. */
    bool (*stream_write)(void *stream, _Atomic uint32_t *flag, uint32_t value, struct errmsg *err);
    bool (*stream_wait)(void *stream, _Atomic uint32_t *flag, uint32_t value, struct errmsg *err);
};

extern const struct gpu_driver cuda_driver;
