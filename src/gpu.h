/*
 * The interface to a GPU driver, which knows nothing of requests. Any thread may call it at any
 * time. A failure of work that has been queued cannot be mended, so the calls that queue work end
 * the job.
 *
 * A driver has a lock of its own, and holds it while it waits for all streams. So any call but the
 * first two can block for as long as a stream does; device/device.h has the rules that follow.
 */
#pragma once

#include "base/errmsg.h"
#include "work_queue.h"

enum { GPU_NAME_BYTES = 16 };

/* One context on one GPU, from its creation to its reset. The driver embeds it in its own state. */
struct gpu {
    char name[GPU_NAME_BYTES]; /* its PCI address */
    /* Whether an adapter's writes need no flush before this GPU reads them, or any GPU does. */
    bool orders_writes, orders_writes_for_peers;
    struct device *device; /* belongs to the layers above */
};

/* One allocation. */
struct gpu_memory {
    struct gpu *gpu;
    char *start;
    size_t bytes;
    uint64_t id; /* addresses are reused, but an id never is */
    bool is_managed, is_rdma_capable;
};

/* What another process of the host needs to map an allocation. */
struct gpu_export {
    char handle[64];
    char gpu_name[GPU_NAME_BYTES];
};

enum location { LOCATION_HOST, LOCATION_GPU, LOCATION_UNUSABLE };

/*
 * The library's own streams. Each runs in order, and may run beside the others. They are few, since
 * they share the GPU's hardware queues with the program's.
 */
enum gpu_queue { QUEUE_OUT, QUEUE_IN, QUEUE_KERNELS, GPU_QUEUES };

/* One of the program's streams, as it is during one call. */
struct gpu_stream {
    void *handle;
    struct gpu *gpu;
    void *graph; /* that it is being captured into, or NULL */
    uint64_t capture_id;
};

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
    /* Whether adapters take device addresses like any other. */
    bool (*has_peer_memory)(void);

    /* Pinned memory counts as host memory. Only LOCATION_UNUSABLE sets `err`. */
    enum location (*locate)(const void *address, struct gpu_memory *memory, struct errmsg *err);
    /* 0 if nothing is allocated there. */
    uint64_t (*id_of)(const void *address);
    /* The calling thread's GPU. A thread without one gets the first only with `may_choose`. */
    struct gpu *(*current)(bool may_choose, struct errmsg *err);
    /* For qmp-info. It starts the driver, but creates no context. */
    size_t (*list)(struct gpu_summary gpus[], size_t room, struct errmsg *err);
    /* False once the program has reset it. */
    bool (*is_alive)(struct gpu *gpu);
    /* Ends the job if a kernel has failed, after which no stream of that GPU does anything. */
    void (*check)(struct gpu *gpu);

    bool (*export)(const struct gpu_memory *memory, struct gpu_export *export, struct errmsg *err);
    /* With `is_forced` it objects only to what cannot work, and not to what may be slow. */
    bool (*allows_rdma)(const struct gpu_memory *memory, enum rdma_use use, bool is_forced,
                        struct errmsg *err);
    /* A descriptor for the host pages that hold the range, or -1. */
    int (*open_dma_buf)(struct gpu *gpu, const char *start, size_t bytes, struct errmsg *err);

    /*
     * These synchronize: they wait for all work on the GPU. The caller serialises them. Those that
     * give something back do nothing after the GPU's reset, which has taken it already.
     */
    void (*synchronize)(struct gpu *gpu);
    bool (*create_queues)(struct gpu *gpu, struct errmsg *err);
    /* After that, and before any kernel or any call on a program's stream. */
    bool (*load_kernels)(struct gpu *gpu, struct errmsg *err);
    void *(*allocate)(struct gpu *gpu, size_t bytes, struct errmsg *err);
    void (*release)(struct gpu *gpu, void *start);
    /* Pinned memory has the same address on the host and on every GPU. */
    void *(*allocate_pinned)(struct gpu *gpu, size_t bytes, struct errmsg *err);
    void (*release_pinned)(struct gpu *gpu, void *start);
    bool (*pin)(struct gpu *gpu, void *start, size_t bytes, struct errmsg *err);
    void (*unpin)(struct gpu *gpu, void *start);
    char *(*map)(struct gpu *gpu, const struct gpu_export *export, struct errmsg *err);
    void (*unmap)(struct gpu *gpu, char *start);
    /* From any host memory. It has ended on return. */
    void (*upload)(struct gpu *gpu, void *to, const void *from, size_t bytes);

    /* These queue work. */
    void (*copy)(struct gpu *gpu, enum gpu_queue queue, void *to, const void *from, size_t bytes);
    void (*pack)(struct gpu *gpu, enum gpu_queue queue, const struct pack_batch *batch,
                 unsigned count);
    void (*serve)(struct gpu *gpu, enum gpu_queue queue, const struct serve_params *params);
    /* Whoever sees the value in this word of pinned memory sees all that the queue did before. */
    void (*write)(struct gpu *gpu, enum gpu_queue queue, uint32_t *word, uint32_t value);
    /* Holds the queue until such a word has reached the value. */
    void (*await)(struct gpu *gpu, enum gpu_queue queue, const uint32_t *word, uint32_t value);

    /* The rest is for the program's streams. */
    bool (*find_stream)(void *handle, struct gpu_stream *stream, struct errmsg *err);
    /* Each marks a start, with a write like the above. The second can be replayed. */
    bool (*stream_write)(const struct gpu_stream *stream, uint32_t *word, uint32_t value,
                         struct errmsg *err);
    bool (*stream_count_start)(const struct gpu_stream *stream, struct graph_counts *counts,
                               struct errmsg *err);
    /* Holds the stream until the kernel ends. In a graph, it runs from the last start on. */
    bool (*stream_serve)(const struct gpu_stream *stream, const struct serve_params *params,
                         struct errmsg *err);
    /* Counts the stream's graph in `*graphs` until neither it nor a copy of it can run any more. */
    bool (*count_graph)(const struct gpu_stream *stream, _Atomic uint32_t *graphs,
                        struct errmsg *err);
};

extern const struct gpu_driver cuda_driver;
