/* The primary contexts, and each thread's stack of current ones. */
#include "internal.h"

#include <stdlib.h>

enum { STACK_MAX = 8, DEFAULT_QUEUES = 8 };

struct CUctx_st primaries[DEVICES] = {{0}, {1}};

static _Thread_local CUcontext stack[STACK_MAX];
static _Thread_local size_t depth;

CUcontext current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static bool is_context(CUcontext context)
{
    return context == &primaries[0] || context == &primaries[1];
}

CUresult check_context(CUcontext context)
{
    TRY(check_started());
    return !is_context(context)  ? CUDA_ERROR_INVALID_CONTEXT
           : !context->is_active ? CUDA_ERROR_CONTEXT_IS_DESTROYED
           : context->has_failed ? CUDA_ERROR_ILLEGAL_ADDRESS
                                 : CUDA_SUCCESS;
}

void mock_fail_context(void)
{
    pthread_mutex_lock(&driver_mutex);
    current_context()->has_failed = true;
    announce_change();
    pthread_mutex_unlock(&driver_mutex);
}

static void activate(CUcontext context)
{
    static uint64_t last_id;
    const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    size_t count = connections ? strtoul(connections, NULL, 10) : 0;

    mock_counts.contexts++;
    context->is_active = true;
    context->id = ++last_id;
    context->queue_count = !count ? DEFAULT_QUEUES : count < QUEUES_MAX ? count : QUEUES_MAX;
    context->streams_dealt = 0;
    context->per_thread_streams = NULL;
    context->legacy_stream = create_stream(context);
}

/* A failure does not prevent this, but outlasts it: cuda.h says that the process must end. */
static void tear_down(struct call *call, CUcontext context)
{
    lock_for_step(call, context, TEARDOWN);
    context->is_active = false;
    kill_objects(context);
    abandon_captures();
    remove_allocations(context);
}

static CUresult push(CUcontext context)
{
    if (!is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth == STACK_MAX)
        undefined("contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    BEGIN(cuDevicePrimaryCtxRetain);
    TRY(check_device(device));
    *context = &primaries[device];
    lock_for_reading(&call, *context);
    if (!(*context)->is_active)
        activate(*context);
    (*context)->retains++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    BEGIN(cuDevicePrimaryCtxRelease);
    TRY(check_device(device));
    if (!primaries[device].retains)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!--primaries[device].retains)
        tear_down(&call, &primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    BEGIN(cuDevicePrimaryCtxReset);
    TRY(check_device(device));
    tear_down(&call, &primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active)
{
    BEGIN(cuDevicePrimaryCtxGetState);
    TRY(check_device(device));
    *flags = 0;
    *is_active = primaries[device].is_active;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    BEGIN(cuCtxGetCurrent);
    *context = current_context();
    return check_started();
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    BEGIN(cuCtxSetCurrent);
    depth -= depth > 0;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    BEGIN(cuCtxPushCurrent);
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    BEGIN(cuCtxPopCurrent);
    if (!depth)
        undefined("a context is popped that was never pushed");
    depth--;
    if (context)
        *context = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(cuCtxGetDevice);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    BEGIN(cuCtxGetId);
    context = context ? context : current_context();
    TRY(lock_context(&call, context));
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    ENTER(cuCtxGetStreamPriorityRange);
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(cuCtxSynchronize);
    TRY(check_no_capture_in(current_context()));
    drain(&call, current_context());
    return check_context(current_context());
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
