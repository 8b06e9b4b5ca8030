#include "api/api.h"

#include "coll/coll.h"

#include <string.h>

static QMP_status_t barrier(const char *call, struct comm *comm)
{
    QMP_status_t status = check_comm(call, comm);

    if (unlikely(status))
        return status;
    api_enter_wait(call);
    coll_barrier(comm, COLL_BARRIER);
    api_leave();
    return QMP_SUCCESS;
}

QMP_status_t check_data(const char *call, const struct comm *comm, const void *data, size_t bytes)
{
    QMP_status_t status = check_comm(call, comm);

    if (status || !bytes)
        return status;
    if (unlikely(bytes > PTRDIFF_MAX))
        return usage_error(call, QMP_MEMSIZE_TOOBIG, "%zu bytes exceed the address space", bytes);
    return check_pointer(call, data, "the data");
}

static QMP_status_t broadcast(const char *call, struct comm *comm, void *data, size_t bytes,
                              int root)
{
    QMP_status_t status = check_data(call, comm, data, bytes);

    if (unlikely(status || (status = check_node(call, comm, root))))
        return status;
    api_enter_wait(call);
    coll_broadcast(comm, data, bytes, root);
    api_leave();
    return QMP_SUCCESS;
}

/* A buffer with `bytes` for each node. */
static QMP_status_t check_data_of_all(const char *call, const struct comm *comm, const void *data,
                                      size_t bytes)
{
    QMP_status_t status = check_data(call, comm, data, bytes);

    if (status || bytes <= PTRDIFF_MAX / (size_t)comm->size)
        return status;
    return usage_error(call, QMP_MEMSIZE_TOOBIG, "%d times %zu bytes exceed the address space",
                       comm->size, bytes);
}

ON_COMM_ALONE(QMP_status_t, barrier, barrier(CALL, on));
ON_COMM(QMP_status_t, broadcast, (void *data, size_t bytes), broadcast(CALL, on, data, bytes, 0));

ENTRY_POINT(QMP_status_t, comm_broadcast_from,
            (QMP_comm_t comm, void *data, size_t bytes, int root),
            broadcast(CALL, comm_of(comm), data, bytes, root));

QMP_status_t PQMP_comm_allgather(QMP_comm_t comm, void *receive, const void *send, size_t bytes)
{
    QMP_status_t status = check_data_of_all(CALL, comm_of(comm), receive, bytes);

    if (status || (status = check_data(CALL, comm_of(comm), send, bytes)))
        return status;
    if (bytes)
        memmove((char *)receive + (size_t)comm_of(comm)->rank * bytes, send, bytes);
    api_enter_wait(CALL);
    coll_allgather(comm_of(comm), receive, bytes, COLL_ALLGATHER);
    api_leave();
    return QMP_SUCCESS;
}
EXPORT(comm_allgather);

QMP_status_t PQMP_comm_alltoall(QMP_comm_t comm, char *receive, char *send, int bytes_per_node)
{
    QMP_status_t status = check_count(CALL, bytes_per_node, "the number of bytes");
    size_t bytes = (size_t)bytes_per_node;

    if (status || (status = check_data_of_all(CALL, comm_of(comm), receive, bytes)) ||
        (status = check_data(CALL, comm_of(comm), send, bytes)))
        return status;
    size_t total = bytes * (size_t)comm_of(comm)->size;

    if ((uintptr_t)receive - (uintptr_t)send < total ||
        (uintptr_t)send - (uintptr_t)receive < total)
        return usage_error(CALL, QMP_INVALID_ARG, "the two buffers overlap");
    api_enter_wait(CALL);
    coll_alltoall(comm_of(comm), receive, send, bytes);
    api_leave();
    return QMP_SUCCESS;
}
EXPORT(comm_alltoall);
