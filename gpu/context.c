#include "context.h"

#include "base/heap.h"
#include "sys/descriptor.h"

#include <string.h>

enum { CONTEXTS_MAX = 64, WORDS_PER_EVENT = CACHE_LINE / sizeof(uint32_t) };

struct context *contexts;
static size_t context_count;

/* With unified addressing, this has the same address on the host and on every GPU. */
static struct shared_words {
    _Atomic uint32_t flags[GPU_FLAGS];
    _Atomic uint32_t events[CONTEXTS_MAX][GPU_QUEUES][WORDS_PER_EVENT];
} * shared;

int device_attribute(CUdevice device, CUdevice_attribute attribute)
{
    int value = 0;

    return cuda.DeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
}

void device_name(CUdevice device, char name[GPU_NAME_BYTES])
{
    memset(name, 0, GPU_NAME_BYTES);
    cuda.DeviceGetPCIBusId(name, GPU_NAME_BYTES - 1, device);
    for (; *name; name++)
        *name = (char)(*name >= 'A' && *name <= 'F' ? *name - 'A' + 'a' : *name);
}

static bool allocate_shared_words(struct errmsg *err)
{
    void *memory;

    if (shared)
        return true;
    if (!cuda_ok(cuda.MemHostAlloc(&memory, sizeof *shared,
                                   CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
                 "allocate pinned memory", err))
        return false;
    shared = memset(memory, 0, sizeof *shared);
    return true;
}

/* The streams do not wait for the program's, and have the priority to pass its long kernels. */
static bool create_queues(struct context *context, struct errmsg *err)
{
    int least, greatest = 0;

    cuda.CtxGetStreamPriorityRange(&least, &greatest);
    for (size_t i = 0; i < GPU_QUEUES; i++) {
        struct queue *queue = &context->queues[i];

        queue->completed = shared->events[context_count][i];
        if (!cuda_ok(
                cuda.StreamCreateWithPriority(&queue->stream, CU_STREAM_NON_BLOCKING, greatest),
                "create a stream", err))
            return false;
    }
    return true;
}

static bool set_up(struct context *context, struct errmsg *err)
{
    if (!cuda_ok(cuda.CtxPushCurrent(context->handle), "use the buffer's context", err))
        return false;
    bool is_ready = cuda_ok(cuda.CtxGetDevice(&context->device), "find the context's GPU", err) &&
                    allocate_shared_words(err) && create_queues(context, err);

    context_leave(true);
    device_name(context->device, context->base.name);
    context->needs_flush =
        device_attribute(context->device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) <
        CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
    return is_ready;
}

struct context *context_for(CUcontext handle, struct errmsg *err)
{
    struct context *context = contexts;

    while (context && context->handle != handle)
        context = context->next;
    if (context)
        return context;
    if (context_count == CONTEXTS_MAX) {
        errmsg_set(err, "a rank can use at most %d CUDA contexts", CONTEXTS_MAX);
        return NULL;
    }
    if (!(context = heap_allocate(1, sizeof *context))) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    context->handle = handle;
    if (!set_up(context, err)) {
        free(context);
        return NULL;
    }
    context_count++;
    context->next = contexts;
    return contexts = context;
}

struct context *context_for_ordinal(int ordinal, struct errmsg *err)
{
    struct context *context = contexts;
    CUcontext primary;
    CUdevice device;

    if (!cuda_ok(cuda.DeviceGet(&device, ordinal), "find the GPU", err))
        return NULL;
    while (context && !(context->is_primary && context->device == device))
        context = context->next;
    if (context)
        return context;
    unsigned held = standard_streams_hold();

    if (cuda_ok(cuda.DevicePrimaryCtxRetain(&primary, device), "create a context", err) &&
        (context = context_for(primary, err)))
        context->is_primary = true;
    standard_streams_release(held);
    return context;
}

/* The choice is the one that the CUDA runtime makes at its first call. */
struct gpu *context_current(bool may_choose, struct errmsg *err)
{
    struct context *context = NULL;
    CUcontext handle = NULL;

    if (cuda_is_in_use())
        cuda.CtxGetCurrent(&handle);
    if (handle)
        context = context_for(handle, err);
    else if (!may_choose)
        errmsg_set(err, "this thread has no GPU");
    else if (cuda_start(err) && (context = context_for_ordinal(0, err)))
        cuda.CtxSetCurrent(context->handle);
    return context ? &context->base : NULL;
}

_Atomic uint32_t *context_flags(void)
{
    return shared->flags;
}
