#include "context.h"

#include "base/heap.h"
#include "sys/descriptor.h"

#include <string.h>

/* The newest first. A record stays after its context's end, since handles may still point to it. */
static struct context *contexts;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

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

bool context_is_alive(const struct context *context)
{
    unsigned long long id;
    CUresult result = cuda.CtxGetId(context->handle, &id);

    /* Any other error is that of a failed kernel, which every call of a living context reports. */
    return result == CUDA_SUCCESS
               ? id == context->id
               : result != CUDA_ERROR_CONTEXT_IS_DESTROYED &&
                     result != CUDA_ERROR_INVALID_CONTEXT && result != CUDA_ERROR_INVALID_VALUE &&
                     result != CUDA_ERROR_DEINITIALIZED;
}

static bool describe(struct context *context, struct errmsg *err)
{
    struct context_entry entry = context_enter(context);
    bool is_known = cuda_ok(cuda.CtxGetDevice(&context->device), "find the context's GPU", err);
    int ordering =
        device_attribute(context->device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING);

    context_leave(entry);
    device_name(context->device, context->base.name);
    context->base.orders_writes = ordering >= CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
    context->base.orders_writes_for_peers =
        ordering >= CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES;
    return is_known;
}

static struct context *create(CUcontext handle, unsigned long long id, struct errmsg *err)
{
    struct context *context = heap_allocate(1, sizeof *context);

    if (!context) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    *context = (struct context){
        .handle = handle, id, .side_mutex = PTHREAD_MUTEX_INITIALIZER, .next = contexts};
    if (describe(context, err))
        return contexts = context;
    free(context);
    return NULL;
}

struct context *context_for(CUcontext handle, struct errmsg *err)
{
    unsigned long long id;

    if (!cuda_ok(cuda.CtxGetId(handle, &id), "use the context", err))
        return NULL;
    pthread_mutex_lock(&mutex);
    struct context *context = contexts;

    while (context && context->id != id)
        context = context->next;
    if (!context)
        context = create(handle, id, err);
    pthread_mutex_unlock(&mutex);
    return context;
}

/* The library retains a primary context once in its life, and never releases it. */
struct context *context_for_ordinal(int ordinal, struct errmsg *err)
{
    CUcontext primary;
    CUdevice device;

    if (!cuda_ok(cuda.DeviceGet(&device, ordinal), "find the GPU", err))
        return NULL;
    pthread_mutex_lock(&mutex);
    struct context *context = contexts;

    while (context && !(context->is_primary && context->device == device))
        context = context->next;
    pthread_mutex_unlock(&mutex);
    if (context && context_is_alive(context))
        return context;
    unsigned held = standard_streams_hold();
    bool is_retained =
        cuda_ok(cuda.DevicePrimaryCtxRetain(&primary, device), "create a context", err);

    standard_streams_release(held);
    if (!is_retained || !(context = context_for(primary, err)))
        return NULL;
    pthread_mutex_lock(&mutex);
    context->is_primary = true;
    pthread_mutex_unlock(&mutex);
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
