/*
 * Starting and waiting on a CUDA stream. A stream that is full blocks its caller, so it is never
 * called under the lock.
 */
#include "api/handle_checks.h"

#include "accel/memory.h"
#include "accel/stream.h"
#include "diag/check.h"
#include "thread/policy.h"

static QMP_status_t prepare(const char *call)
{
    struct errmsg err = {"this build of QMP does not include GPUs; build it with the CUDA Toolkit"};

    api_enter();
    bool has_gpu = gpus && gpus->current(true, &err);

    api_leave();
    if (!has_gpu)
        return usage_error(call, QMP_NOTSUPPORTED, "%s", err.text);
    return threads_start_for_streams(&err) ? QMP_SUCCESS
                                           : usage_error(call, QMP_SVC_BUSY, "%s", err.text);
}

QMP_status_t PQMP_start_on_stream(QMP_msghandle_t message_handle, void *stream)
{
    struct handle *handle = handle_of(message_handle);
    QMP_status_t status = check_handle(CALL, handle);
    struct errmsg err;

    if (status ||
        (handle->stream_use == STREAM_UNUSED && (status = check_idle_handle(CALL, handle))) ||
        (status = prepare(CALL)))
        return status;
    api_enter();
    struct stream_op *op = stream_op_take();

    api_leave();
    bool is_queued = gpus->stream_write(stream, op->opened, op->value, &err);

    api_enter();
    bool is_first = !stream_has_ops();

    if (is_queued) {
        stream_op_queue(op, handle);
        handle->stream_use = STREAM_STARTED;
    } else {
        stream_op_give(op);
    }
    api_leave();
    if (is_first)
        progress_thread_wake();
    return is_queued ? QMP_SUCCESS : usage_error(CALL, QMP_INVALID_ARG, "%s", err.text);
}
EXPORT(start_on_stream);

QMP_status_t PQMP_wait_on_stream(QMP_msghandle_t message_handle, void *stream)
{
    struct handle *handle = handle_of(message_handle);
    QMP_status_t status = check_handle(CALL, handle);
    struct stream_op last = {NULL};
    struct errmsg err;

    if (status || handle->state == HANDLE_IDLE || (status = prepare(CALL)))
        return status;
    api_enter();
    bool is_adopted = handle->stream_use == STREAM_UNUSED && !handle->last_stream_op;

    check_forget(handle);
    if (is_adopted)
        stream_op_adopt(stream_op_take(), handle);
    if (handle->last_stream_op)
        last = *handle->last_stream_op;
    api_leave();
    if (is_adopted)
        progress_thread_wake();
    if (last.ended && !gpus->stream_wait(stream, last.ended, last.value, &err))
        return usage_error(CALL, QMP_INVALID_ARG, "%s", err.text);
    handle->stream_use = STREAM_AWAITED;
    return QMP_SUCCESS;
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
