/* An event is the point in a hardware queue, or in a capture, at which it was last recorded. */
#include "internal.h"

static CUresult check_for_query(struct call *call, CUevent event)
{
    TRY(check_object(call, event, EVENT));
    lock_for_reading(call, event->object.context);
    return event->capture ? invalidate_capture(event->capture, CUDA_ERROR_CAPTURED_EVENT)
                          : check_context(event->object.context);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER(cuEventCreate);
    if (flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_VALUE;
    *event = create_object(EVENT, current_context(), sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    ENTER(cuEventDestroy);
    TRY(check_object(&call, event, EVENT));
    event->object.is_dead = true;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER(cuEventRecord);
    TRY(check_object(&call, event, EVENT));
    TRY(resolve_stream(&call, &stream));
    if (event->object.context != stream->object.context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture)
        return capture_record(stream, event);
    TRY(submit(&call, stream, &(struct operation){MARK}));
    event->record = stream->last;
    event->capture = 0;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER(cuEventQuery);
    TRY(check_for_query(&call, event));
    return is_reached(event->record) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER(cuEventSynchronize);
    TRY(check_for_query(&call, event));
    await_point(&call, event->record, "its event");
    return check_context(event->object.context);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    ENTER(cuStreamWaitEvent);
    TRY(check_object(&call, event, EVENT));
    TRY(resolve_stream(&call, &stream));
    if (flags)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (stream->capture || event->capture)
        return capture_wait(stream, event);
    return submit(&call, stream, &(struct operation){MARK, event->record});
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
