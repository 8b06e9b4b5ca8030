#pragma once

#include "api/api.h"
#include "core/handle.h"

static inline struct handle *handle_of(QMP_msghandle_t handle)
{
    return (struct handle *)handle;
}

COLD QMP_status_t misuse_of_dead_handle(const char *call, const struct handle *handle);

static inline QMP_status_t check_handle(const char *call, const struct handle *handle)
{
    QMP_status_t status = check_running(call);

    if (status ||
        likely(handle && slab_is_live(&handles, handle) && handle->state <= HANDLE_ACTIVE))
        return status;
    return misuse_of_dead_handle(call, handle);
}

static inline QMP_status_t check_idle_handle(const char *call, const struct handle *handle)
{
    QMP_status_t status = check_handle(call, handle);

    if (status || likely(handle->state == HANDLE_IDLE))
        return status;
    return misuse(call, QMP_INVALID_OP, "the handle is active: it was started and not waited for");
}
