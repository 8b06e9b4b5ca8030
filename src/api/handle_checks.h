#pragma once

#include "api/api.h"
#include "handle/handle.h"

static inline struct handle *handle_of(QMP_msghandle_t handle)
{
    return (struct handle *)handle;
}

COLD QMP_status_t dead_handle_error(const char *call, const struct handle *handle);

static inline QMP_status_t check_handle(const char *call, const struct handle *handle)
{
    QMP_status_t status = check_running(call);

    if (status ||
        likely(handle && slab_is_live(&handles, handle) && handle->state <= HANDLE_ACTIVE))
        return status;
    return dead_handle_error(call, handle);
}

/* For a live handle. */
QMP_status_t check_not_for_kernels(const char *call, const struct handle *handle);
QMP_status_t check_not_in_graph(const char *call, const struct handle *handle);

/* Makes it idle if a stream has waited for it, and all its operations on streams are over. */
COLD bool has_ended_on_stream(struct handle *handle);

static inline QMP_status_t check_idle_handle(const char *call, struct handle *handle)
{
    QMP_status_t status = check_handle(call, handle);

    if (status || likely(handle->state == HANDLE_IDLE) || has_ended_on_stream(handle))
        return status;
    if (handle->stream_use == STREAM_AWAITED)
        return usage_error(call, QMP_INVALID_OP,
                           "the handle is active: its stream has not got past the wait yet");
    return usage_error(call, QMP_INVALID_OP,
                       "the handle is active: it was started and not waited for");
}
