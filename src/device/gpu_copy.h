/*
 * Copies between a buffer on a GPU, in any layout, and contiguous memory that the GPU can reach.
 * No copy depends on another. While no stream can be waiting, they go to the library's own streams.
 * Otherwise they go into the GPU's work queue, and the kernel of a wait does them.
 */
#pragma once

#include "device/memory.h"

struct gpu_buffer {
    struct layout layout;
    struct device *device;
    struct pack_desc desc;
    uint64_t alignment_bits;
    struct block *table; /* of its vectors, on the GPU; NULL if it has only one */
};

/* For a layout that is not contiguous, it synchronizes. False, with an error, if it fails. */
bool gpu_buffer_init(struct gpu_buffer *buffer, const struct layout *layout, struct device *device,
                     struct errmsg *err);
void gpu_buffer_release(struct gpu_buffer *buffer);

struct gpu_copy {
    /* The caller sets these. */
    const struct gpu_buffer *buffer;
    size_t offset, bytes; /* in the buffer; not 0 bytes */
    const char *other;
    bool is_to_buffer;
    enum gpu_queue queue; /* for a contiguous buffer */
    void (*on_done)(struct gpu_copy *copy);

    uint32_t event; /* of its queue, or the number after its last work item */
    struct list node;
};

/* After devices_begin_sync, and before the GPU's first copy. */
bool gpu_copier_open(struct device *device, struct errmsg *err);

/* For one that is open. False, with an error, if it can only make contiguous copies by itself. */
bool gpu_copier_has_kernels(const struct device *device, struct errmsg *err);

/* What a kernel needs to serve its work queue. */
struct serve_params gpu_copier_params(const struct device *device);

/* It is issued with all others of this pass, or of this call of the program. */
void gpu_copy_start(struct gpu_copy *copy);
void gpu_copies_issue(void);

/* For a thread of the program: launches a kernel for work that no wait may get to. */
void gpu_copies_kick(void);

bool gpu_copies_are_running(void);
