/* Starting handles and waiting for them. */
#include "api/handle_checks.h"

#include "accel/accel.h"
#include "accel/stream.h"
#include "diag/check.h"
#include "progress/progress.h"

static COLD NOINLINE QMP_status_t report_truncation(const char *call, struct handle *handle)
{
    struct errmsg err;

    handle_describe_truncation(handle, &err);
    handle->completion.truncated = NULL;
    handle->status = QMP_MEMSIZE_ERR;
    return api_error(ERROR_OF_HANDLE, call, QMP_MEMSIZE_ERR, "%s", err.text);
}

/* No request of the handle runs any more, so nobody else touches it. */
static inline QMP_status_t conclude_active(const char *call, struct handle *handle)
{
    handle->state = HANDLE_IDLE;
    handle->stream_use = STREAM_UNUSED;
    handle->status = QMP_SUCCESS;
    return unlikely(handle->completion.truncated) ? report_truncation(call, handle) : QMP_SUCCESS;
}

static COLD QMP_status_t conclude_and_check(const char *call, struct handle *handle)
{
    struct errmsg err;

    api_enter();
    bool is_sound = check_wait(handle, &err);

    api_leave();
    QMP_status_t status = conclude_active(call, handle);

    if (status || is_sound)
        return status;
    handle->status = QMP_MEMUSED_ERR;
    return api_error(ERROR_OF_HANDLE, call, QMP_MEMUSED_ERR, "%s", err.text);
}

static QMP_status_t conclude(const char *call, struct handle *handle)
{
    if (handle->state == HANDLE_IDLE)
        return QMP_SUCCESS;
    return unlikely(job.settings.check) ? conclude_and_check(call, handle)
                                        : conclude_active(call, handle);
}

static QMP_status_t wait_for(const char *call, struct handle *handle)
{
    api_enter_wait(call);
    if (handle->completion.pending)
        handle_wait(handle);
    api_leave();
    return conclude(call, handle);
}

static ALWAYS_INLINE bool is_fast(const struct handle *handle, enum handle_state state)
{
    return api_is_fast() &&
           likely(handle && slab_is_live(&handles, handle) && handle->state == state);
}

static NOINLINE QMP_status_t start_slow(struct handle *handle)
{
    QMP_status_t status = check_idle_handle("QMP_start", handle);

    if (unlikely(status || (status = check_not_for_kernels("QMP_start", handle))))
        return status;
    struct errmsg err;

    api_enter();
    if (unlikely(handle->completion.pending)) {
        api_leave();
        return usage_error("QMP_start", QMP_INVALID_OP,
                           "the handle is active: a graph has started it");
    }
    accel_prepare(handle);
    bool is_sound = likely(!job.settings.check) || check_start(handle, &err);

    if (is_sound)
        handle_start(handle);
    if (is_sound && handle->flags & REQUEST_ON_GPU)
        stream_cover_host_start(handle);
    api_leave();
    return is_sound ? QMP_SUCCESS : usage_error("QMP_start", QMP_MEMUSED_ERR, "%s", err.text);
}

/* This and the wait save no register and make no call in the usual case: they only jump. */
QMP_status_t PQMP_start(QMP_msghandle_t handle)
{
    if (is_fast(handle_of(handle), HANDLE_IDLE))
        return (QMP_status_t)handle_start(handle_of(handle));
    return start_slow(handle_of(handle));
}
EXPORT(start);

static NOINLINE QMP_status_t wait_slow(struct handle *handle)
{
    QMP_status_t status = check_handle("QMP_wait", handle);

    return unlikely(status) ? status : wait_for("QMP_wait", handle);
}

static NOINLINE QMP_status_t wait_fast(struct handle *handle)
{
    handle_wait(handle);
    return conclude_active("QMP_wait", handle);
}

QMP_status_t PQMP_wait(QMP_msghandle_t handle)
{
    if (!is_fast(handle_of(handle), HANDLE_ACTIVE))
        return wait_slow(handle_of(handle));
    if (handle_of(handle)->completion.pending)
        return wait_fast(handle_of(handle));
    return conclude_active(CALL, handle_of(handle));
}
EXPORT(wait);

static QMP_status_t check_handles(const char *call, QMP_msghandle_t all[], int n)
{
    QMP_status_t status = check_running(call);

    if (!status)
        status = check_array(call, all, "the array of handles", n);
    for (int i = 0; !status && i < n; i++)
        status = check_handle(call, handle_of(all[i]));
    return status;
}

QMP_status_t PQMP_wait_all(QMP_msghandle_t all[], int n)
{
    QMP_status_t first_error = check_handles(CALL, all, n);

    if (first_error)
        return first_error;
    for (int i = 0; i < n; i++) {
        QMP_status_t status = wait_for(CALL, handle_of(all[i]));

        if (!first_error)
            first_error = status;
    }
    return first_error;
}
EXPORT(wait_all);

enum { NONE_ACTIVE = -1, NONE_COMPLETE = -2 };

struct any_of {
    QMP_msghandle_t *all;
    int n, found;
};

static bool find_complete(void *awaited)
{
    struct any_of *any = awaited;

    any->found = NONE_ACTIVE;
    for (int i = 0; i < any->n && any->found < 0; i++)
        if (handle_of(any->all[i])->state == HANDLE_ACTIVE)
            any->found = handle_of(any->all[i])->completion.pending ? NONE_COMPLETE : i;
    return any->found != NONE_COMPLETE;
}

static void watch_all(void *awaited)
{
    const struct any_of *any = awaited;

    for (int i = 0; i < any->n; i++)
        handle_watch(handle_of(any->all[i]));
}

QMP_status_t PQMP_wait_any(QMP_msghandle_t all[], int n, int *index)
{
    QMP_status_t status = check_handles(CALL, all, n);
    struct any_of any = {all, n};

    if (status || (status = check_pointer(CALL, index, "the place for the index")))
        return status;
    api_enter_wait(CALL);
    progress_wait(&any, find_complete, watch_all, TURNS_PER_HANDLE_WATCH);
    api_leave();
    *index = any.found;
    return *index == NONE_ACTIVE ? QMP_SUCCESS : conclude(CALL, handle_of(all[*index]));
}
EXPORT(wait_any);

QMP_bool_t PQMP_is_complete(QMP_msghandle_t handle)
{
    /* True, so that a loop around a bad handle ends. */
    if (check_handle(CALL, handle_of(handle)))
        return QMP_TRUE;
    api_enter();
    progress_test(&handle_of(handle)->completion.pending);
    bool is_complete = !handle_of(handle)->completion.pending;

    if (!is_complete)
        handle_watch(handle_of(handle));
    api_leave();
    if (is_complete)
        conclude(CALL, handle_of(handle));
    return is_complete;
}
EXPORT(is_complete);

static QMP_status_t error_number(const char *call, const struct handle *handle)
{
    if (!handle || api_phase() == PHASE_FAILED)
        return last_general_error();
    QMP_status_t status = check_handle(call, handle);

    return status ? status : (QMP_status_t)handle->status;
}

ENTRY_POINT(QMP_status_t, get_error_number, (QMP_msghandle_t handle),
            error_number(CALL, handle_of(handle)));
ENTRY_POINT(const char *, get_error_string, (QMP_msghandle_t handle),
            status_in_words(error_number(CALL, handle_of(handle))));
