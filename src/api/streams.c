/* Starting and waiting on a CUDA stream. */
#include "api/handle_checks.h"

#include "accel/stream.h"
#include "bind/graph.h"
#include "diag/check.h"
#include "thread/policy.h"

typedef bool stream_call(struct handle *handle, const struct gpu_stream *stream,
                         void (*on_first)(void), struct errmsg *err);

/* Without the lock. */
static QMP_status_t find_stream(const char *call, void *handle, struct gpu_stream *stream)
{
    struct errmsg err = {"this build of QMP does not include GPUs; build it with the CUDA Toolkit"};

    if (!gpus || !gpus->find_stream(handle, stream, &err))
        return usage_error(call, gpus && handle ? QMP_INVALID_ARG : QMP_NOTSUPPORTED, "%s",
                           err.text);
    return threads_start_for_streams(&err) ? QMP_SUCCESS
                                           : usage_error(call, QMP_SVC_BUSY, "%s", err.text);
}

static QMP_status_t queue(const char *call, stream_call *function, struct handle *handle,
                          const struct gpu_stream *stream)
{
    struct errmsg err;

    api_enter();
    stream_is_calling = true;
    bool is_ready = stream_prepare(stream, &err);
    bool is_queued = is_ready && function(handle, stream, progress_thread_wake, &err);

    if (is_queued && handle->stream_use == STREAM_AWAITED)
        check_forget(handle);
    api_leave();
    stream_is_calling = false;
    return is_queued
               ? QMP_SUCCESS
               : usage_error(call, is_ready ? QMP_INVALID_ARG : QMP_NOTSUPPORTED, "%s", err.text);
}

QMP_status_t PQMP_start_on_stream(QMP_msghandle_t message_handle, void *stream)
{
    struct handle *handle = handle_of(message_handle);
    QMP_status_t status = check_handle(CALL, handle);
    struct gpu_stream found = {NULL};

    if (status || (status = check_not_for_kernels(CALL, handle)) ||
        (handle->stream_use == STREAM_UNUSED && (status = check_idle_handle(CALL, handle))) ||
        (status = find_stream(CALL, stream, &found)))
        return status;
    return queue(CALL, found.graph ? graph_start : stream_start, handle, &found);
}
EXPORT(start_on_stream);

QMP_status_t PQMP_wait_on_stream(QMP_msghandle_t message_handle, void *stream)
{
    struct handle *handle = handle_of(message_handle);
    QMP_status_t status = check_handle(CALL, handle);
    struct gpu_stream found = {NULL};

    if (status || (handle->state == HANDLE_IDLE && !handle->is_bound) ||
        (status = find_stream(CALL, stream, &found)))
        return status;
    if (!found.graph && handle->state == HANDLE_IDLE)
        return QMP_SUCCESS;
    return queue(CALL, found.graph ? graph_wait : stream_wait, handle, &found);
}
EXPORT(wait_on_stream);

bool has_ended_on_stream(struct handle *handle)
{
    if (handle->state != HANDLE_ACTIVE || handle->stream_use != STREAM_AWAITED)
        return false;
    api_enter();
    bool has_ended = !handle->completion.pending;

    api_leave();
    if (has_ended) {
        handle->state = HANDLE_IDLE;
        handle->stream_use = STREAM_UNUSED;
        handle->status = QMP_SUCCESS;
    }
    return has_ended;
}
