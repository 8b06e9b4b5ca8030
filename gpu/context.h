/* What the library keeps for each CUDA context that it uses: its streams and its kernels. */
#pragma once

#include "cuda_api.h"
#include "gpu.h"

#include <pthread.h>

enum kernel { KERNEL_PACK, KERNEL_SERVE, KERNEL_COUNT_START, KERNELS };

enum { SIDE_STREAMS = 2 };

/* For the branch of a graph that the waits of one captured stream are on. It never runs anything.
 */
struct side_stream {
    CUstream stream; /* NULL until a capture needs it */
    CUevent fork, join;
    CUstream partner;
    uint64_t capture_id;
};

struct context {
    struct gpu base;
    CUcontext handle;
    unsigned long long id; /* a reset keeps the handle, and changes this */
    CUdevice device;
    bool is_primary;
    CUstream queues[GPU_QUEUES];
    CUfunction kernels[KERNELS];
    pthread_mutex_t side_mutex;
    struct side_stream sides[SIDE_STREAMS];
    struct context *next;
};

static inline struct context *context_of(struct gpu *gpu)
{
    return container_of(gpu, struct context, base);
}

struct context_entry {
    bool has_entered;
    CUstreamCaptureMode mode;
};

/*
 * These wrap the CUDA calls. If entering fails, so do those. A capture in the default mode forbids
 * allocations and queries on all threads, but ours have nothing to do with it.
 */
static inline struct context_entry context_enter(const struct context *context)
{
    struct context_entry entry = {cuda.CtxPushCurrent(context->handle) == CUDA_SUCCESS,
                                  CU_STREAM_CAPTURE_MODE_RELAXED};

    cuda.ThreadExchangeStreamCaptureMode(&entry.mode);
    return entry;
}

static inline void context_leave(struct context_entry entry)
{
    CUcontext left;

    cuda.ThreadExchangeStreamCaptureMode(&entry.mode);
    if (entry.has_entered)
        cuda.CtxPopCurrent(&left);
}

/* False once the program has reset or destroyed it, with all that was in it. */
bool context_is_alive(const struct context *context);

/* Each returns NULL, with `err` set, if it fails. */
struct context *context_for(CUcontext handle, struct errmsg *err);
struct context *context_for_ordinal(int ordinal, struct errmsg *err);
struct gpu *context_current(bool may_choose, struct errmsg *err);

/* 0 if the driver does not know it. */
int device_attribute(CUdevice device, CUdevice_attribute attribute);

/* In the spelling of the kernel and hwloc. */
void device_name(CUdevice device, char name[GPU_NAME_BYTES]);
