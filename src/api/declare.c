/* Declaring and freeing handles. */
#include "accel/accel.h"
#include "api/handle_checks.h"
#include "api/msgmem.h"
#include "bind/binding.h"
#include "diag/check.h"

QMP_status_t dead_handle_error(const char *call, const struct handle *handle)
{
    if (!handle)
        return usage_error(call, QMP_INVALID_ARG, "the handle is NULL");
    if (slab_is_live(&handles, handle) && handle->state == HANDLE_MERGED)
        return usage_error(call, QMP_INVALID_ARG, "the handle has become part of a multiple");
    return usage_error(call, QMP_INVALID_ARG, "the handle has been freed");
}

enum role { RECEIVE, SEND };

static QMP_msghandle_t declare(const char *call, QMP_msgmem_t msgmem, const struct comm *comm,
                               int node, enum match_kind kind, enum role role, int axis)
{
    const struct layout *layout = live_layout(call, msgmem);
    struct handle *handle = NULL;
    struct gpu_memory memory;
    struct errmsg err;

    if (unlikely(!layout))
        return NULL;
    api_enter();
    enum location location = device_locate(layout, &memory, &err);
    struct request_params params = request_params(comm, node, kind, role == SEND);

    params.axis = (uint8_t)axis;
    if (likely(location == LOCATION_HOST))
        handle = handle_create(&params, layout);
    else if (location == LOCATION_GPU)
        handle = accel_declare(&params, layout, &memory, &err);
    api_leave();
    if (unlikely(location == LOCATION_UNUSABLE))
        usage_error(call, QMP_BAD_MEMORY, "%s", err.text);
    else if (unlikely(!handle))
        soft_error(call, QMP_NOMEM_ERR, "%s",
                   location == LOCATION_GPU ? err.text : "out of memory");
    return (QMP_msghandle_t)handle;
}

static QMP_msghandle_t declare_plain(const char *call, struct comm *comm, QMP_msgmem_t msgmem,
                                     int node, enum role role)
{
    if (check_comm(call, comm) || check_node(call, comm, node))
        return NULL;
    return declare(call, msgmem, comm, node, MATCH_PLAIN, role, 0);
}

static QMP_msghandle_t declare_relative(const char *call, struct comm *comm, QMP_msgmem_t msgmem,
                                        int axis, int dir, enum role role)
{
    if (check_topology(call, comm))
        return NULL;
    if (axis < 0 || axis >= comm->topology.axes) {
        usage_error(call, QMP_INVALID_ARG, "there is no axis %d: they go from 0 to %d", axis,
                    comm->topology.axes - 1);
        return NULL;
    }
    int node = topology_neighbour(&comm->topology, comm->rank, axis, dir > 0);
    /* What is received from behind travels forward. */
    enum match_kind kind = (dir > 0) == (role == SEND) ? MATCH_PLUS : MATCH_MINUS;

    return declare(call, msgmem, comm, node, kind, role, axis);
}

/* Each part is marked as it is checked, so that one that is listed twice is found. */
static bool reserve_parts(const char *call, QMP_msghandle_t parts[], int n)
{
    int reserved = 0;

    for (; reserved < n; reserved++) {
        struct handle *part = handle_of(parts[reserved]);

        if (unlikely(!part || !slab_is_live(&handles, part) || part->is_bound ||
                     (part->state != HANDLE_IDLE && !has_ended_on_stream(part))))
            break;
        part->state = HANDLE_MERGED;
    }
    if (likely(reserved == n))
        return true;
    for (int i = 0; i < reserved; i++)
        handle_of(parts[i])->state = HANDLE_IDLE;
    if (check_idle_handle(call, handle_of(parts[reserved])))
        return false;
    if (handle_of(parts[reserved])->is_bound)
        usage_error(call, QMP_INVALID_OP, "part %d is bound; bind the multiple instead", reserved);
    else
        usage_error(call, QMP_INVALID_ARG, "part %d is in the list twice", reserved);
    return false;
}

static QMP_msghandle_t declare_multiple(const char *call, QMP_msghandle_t parts[], int n)
{
    if (check_running(call) || check_array(call, parts, "parts", n) ||
        !reserve_parts(call, parts, n))
        return NULL;
    api_enter();
    struct handle *multiple = handle_create_empty();

    for (int i = 0; i < n; i++)
        if (likely(multiple))
            handle_merge(multiple, handle_of(parts[i]));
        else
            handle_of(parts[i])->state = HANDLE_IDLE;
    api_leave();
    if (unlikely(!multiple))
        soft_error(call, QMP_NOMEM_ERR, "out of memory");
    return (QMP_msghandle_t)multiple;
}

ON_COMM(QMP_msghandle_t, declare_send_relative,
        (QMP_msgmem_t msgmem, int axis, int dir, UNUSED int priority),
        declare_relative(CALL, on, msgmem, axis, dir, SEND));
ON_COMM(QMP_msghandle_t, declare_receive_relative,
        (QMP_msgmem_t msgmem, int axis, int dir, UNUSED int priority),
        declare_relative(CALL, on, msgmem, axis, dir, RECEIVE));
ON_COMM(QMP_msghandle_t, declare_send_to, (QMP_msgmem_t msgmem, int node, UNUSED int priority),
        declare_plain(CALL, on, msgmem, node, SEND));
ON_COMM(QMP_msghandle_t, declare_receive_from, (QMP_msgmem_t msgmem, int node, UNUSED int priority),
        declare_plain(CALL, on, msgmem, node, RECEIVE));

ENTRY_POINT(QMP_msghandle_t, declare_multiple, (QMP_msghandle_t parts[], int n),
            declare_multiple(CALL, parts, n));
ENTRY_POINT(QMP_msghandle_t, declare_send_recv_pairs, (QMP_msghandle_t parts[], int n),
            declare_multiple(CALL, parts, n));

void PQMP_free_msghandle(QMP_msghandle_t handle)
{
    /* Finalize has ended all handles. */
    if (!handle || api_phase() != PHASE_RUNNING || check_handle(CALL, handle_of(handle)))
        return;
    api_enter();
    bool is_on_gpu = handle_of(handle)->flags & REQUEST_ON_GPU;

    if (unlikely(job.settings.check))
        check_forget(handle_of(handle));
    if (unlikely(handle_of(handle)->is_bound))
        binding_free(handle_of(handle)->binding);
    else
        handle_free(handle_of(handle));
    if (unlikely(is_on_gpu)) {
        ipc_cache_flush();
        accel_synchronize();
    }
    api_leave();
}
EXPORT(free_msghandle);
