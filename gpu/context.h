/* What the library keeps for each CUDA context that it uses: its streams and its kernel. */
#pragma once

#include "cuda_api.h"
#include "gpu.h"

struct queue {
    CUstream stream;
    _Atomic uint32_t *completed; /* the stream writes the number of each event here */
    uint32_t recorded;
    bool has_new_work; /* since the last event */
    struct pack_batch packs;
    unsigned pack_count;

    uint32_t last_seen;
    uint64_t last_moved;
};

struct context {
    struct gpu base;
    CUcontext handle;
    CUdevice device;
    bool is_primary;
    bool needs_flush; /* after an adapter's writes */
    CUfunction kernel;
    struct queue queues[GPU_QUEUES];
    struct context *next;
};

extern struct context *contexts;

static inline struct context *context_of(struct gpu *gpu)
{
    return container_of(gpu, struct context, base);
}

/* Any thread may call, so these wrap every CUDA call. If entering fails, so does that call. */
static inline bool context_enter(const struct context *context)
{
    return cuda.CtxPushCurrent(context->handle) == CUDA_SUCCESS;
}

static inline void context_leave(bool has_entered)
{
    CUcontext left;

    if (has_entered)
        cuda.CtxPopCurrent(&left);
}

/* Each sets the context up on first use, and returns NULL with `err` set if that fails. */
struct context *context_for(CUcontext handle, struct errmsg *err);
struct context *context_for_ordinal(int ordinal, struct errmsg *err);
struct gpu *context_current(bool may_choose, struct errmsg *err);

_Atomic uint32_t *context_flags(void);

/* 0 if the driver does not know it. */
int device_attribute(CUdevice device, CUdevice_attribute attribute);

/* In the spelling of the kernel and hwloc. */
void device_name(CUdevice device, char name[GPU_NAME_BYTES]);
