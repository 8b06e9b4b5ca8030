/* Changing a handle after its declaration. */
#include "api/handle_checks.h"

#include "accel/accel.h"

static QMP_status_t check_addresses(const char *call, struct handle *handle, void *base[], int n)
{
    QMP_status_t status = check_idle_handle(call, handle);
    int count = 0;

    if (status || (status = check_not_for_kernels(call, handle)) ||
        (status = check_not_in_graph(call, handle)) ||
        (status = check_array(call, base, "the array of addresses", n)))
        return status;
    if (handle->sums)
        return usage_error(call, QMP_INVALID_OP, "a declared sum cannot be moved");
    for (const struct request *each = handle->first; each; each = each->next) {
        if (count < n && each->layout.bytes && (status = check_pointer(call, base[count], "base")))
            return status;
        count++;
    }
    return count == n
               ? QMP_SUCCESS
               : usage_error(call, QMP_INVALID_ARG, "the handle has %d messages, not %d", count, n);
}

static QMP_status_t change_addresses(const char *call, struct handle *handle, void *base[], int n)
{
    QMP_status_t status = check_addresses(call, handle, base, n);
    struct errmsg err;

    if (status)
        return status;
    api_enter();
    bool has_moved = accel_move(handle, base, &err);

    api_leave();
    return has_moved ? QMP_SUCCESS : usage_error(call, QMP_BAD_MEMORY, "%s", err.text);
}

ENTRY_POINT(QMP_status_t, change_address, (QMP_msghandle_t handle, void *base),
            change_addresses(CALL, handle_of(handle), &base, 1));
ENTRY_POINT(QMP_status_t, change_address_multiple, (QMP_msghandle_t handle, void *base[], int n),
            change_addresses(CALL, handle_of(handle), base, n));

/* A receive that is ready tells its sender anyway, wherever that saves time. */
QMP_status_t PQMP_clear_to_send(QMP_msghandle_t handle, QMP_clear_to_send_t readiness)
{
    QMP_status_t status = check_handle(CALL, handle_of(handle));

    if (status || (readiness >= QMP_CTS_DISABLED && readiness <= QMP_CTS_READY))
        return status;
    return usage_error(CALL, QMP_INVALID_ARG, "%d is no QMP_clear_to_send_t", (int)readiness);
}
EXPORT(clear_to_send);
