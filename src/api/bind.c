/* Binding a handle, and giving it to kernels. */
#include "api/handle_checks.h"

#include "bind/graph.h"
#include "bind/mailbox.h"
#include "thread/policy.h"

QMP_status_t check_not_for_kernels(const char *call, const struct handle *handle)
{
    if (likely(!handle->is_for_kernels))
        return QMP_SUCCESS;
    return usage_error(call, QMP_INVALID_OP,
                       "the handle has been given to QMP_get_device_parts, and only its parts can "
                       "be used now");
}

QMP_status_t PQMP_bind(QMP_msghandle_t message_handle)
{
    struct handle *handle = handle_of(message_handle);
    QMP_status_t status = check_idle_handle(CALL, handle);

    if (status)
        return status;
    if (handle->is_bound)
        return usage_error(CALL, QMP_INVALID_OP, "the handle is bound already");
    if (handle->sums)
        return usage_error(CALL, QMP_INVALID_OP, "a declared sum cannot be bound");
    struct errmsg err;

    api_enter();
    bool is_bound = binding_create(handle, &err);

    api_leave();
    return is_bound ? QMP_SUCCESS : soft_error(CALL, QMP_NOMEM_ERR, "%s", err.text);
}
EXPORT(bind);

static QMP_status_t check_parts(const char *call, struct handle *handle, QMP_device_part_t parts[],
                                int n)
{
    QMP_status_t status = check_idle_handle(call, handle);

    if (status || (status = check_array(call, parts, "the array of parts", n)))
        return status;
    if (!handle->is_bound)
        return usage_error(call, QMP_INVALID_OP, "the handle is not bound: call QMP_bind first");
    if (handle->binding->part_count != (size_t)n)
        return usage_error(call, QMP_INVALID_ARG, "the handle has %zu messages, not %d",
                           handle->binding->part_count, n);
    for (const struct request *each = handle->first; each; each = each->next)
        if (!each->layout.bytes)
            return usage_error(call, QMP_INVALID_ARG, "the handle has an empty message");
    return check_not_in_graph(call, handle);
}

QMP_status_t check_not_in_graph(const char *call, const struct handle *handle)
{
    if (!handle->is_bound)
        return QMP_SUCCESS;
    api_enter();
    bool is_in_graph = !graph_await_end(handle);

    api_leave();
    return is_in_graph ? usage_error(call, QMP_INVALID_OP,
                                     "the handle is captured in a graph that still exists")
                       : QMP_SUCCESS;
}

/* The program's thread goes on to launch kernels, so another has to be the proxy, and to watch. */
QMP_status_t PQMP_get_device_parts(QMP_msghandle_t message_handle, QMP_device_part_t parts[], int n)
{
    struct handle *handle = handle_of(message_handle);
    QMP_status_t status = check_parts(CALL, handle, parts, n);
    struct errmsg err;

    if (status)
        return status;
    if (!threads_start_for_streams(&err))
        return usage_error(CALL, QMP_SVC_BUSY, "%s", err.text);
    api_enter_wait(CALL);
    if (!handle->is_for_kernels) {
        handle->is_for_kernels = true;
        proxy_add(mailboxes_create(handle->binding));
        progress_thread_wake();
    }
    for (int i = 0; i < n; i++)
        parts[i] = handle->binding->mailboxes->all[i].view;
    api_leave();
    return QMP_SUCCESS;
}
EXPORT(get_device_parts);
