#include "api/api.h"

#include "coll/coll.h"

static QMP_status_t barrier(const char *call, struct comm *comm)
{
    QMP_status_t status = check_comm(call, comm);

    if (unlikely(status))
        return status;
    api_enter();
    coll_barrier(comm);
    api_leave();
    return QMP_SUCCESS;
}

static QMP_status_t check_data(const char *call, const struct comm *comm, const void *data,
                               size_t bytes)
{
    QMP_status_t status = check_comm(call, comm);

    if (status || !bytes)
        return status;
    if (unlikely(bytes > PTRDIFF_MAX))
        return misuse(call, QMP_MEMSIZE_TOOBIG, "%zu bytes exceed the address space", bytes);
    return check_pointer(call, data, "the data");
}

static QMP_status_t broadcast(const char *call, struct comm *comm, void *data, size_t bytes,
                              int root)
{
    QMP_status_t status = check_data(call, comm, data, bytes);

    if (unlikely(status || (status = check_node(call, comm, root))))
        return status;
    api_enter();
    coll_broadcast(comm, data, bytes, root);
    api_leave();
    return QMP_SUCCESS;
}

static QMP_status_t reduce(const char *call, struct comm *comm, void *values, int n,
                           const struct reduction *reduction)
{
    QMP_status_t status = check_comm(call, comm);

    if (unlikely(status || (status = check_array(call, values, "the data", n))))
        return status;
    api_enter();
    coll_reduce(comm, values, (size_t)n * reduction->element_bytes, reduction);
    api_leave();
    return QMP_SUCCESS;
}

QMP_status_t PQMP_barrier(void)
{
    return barrier(CALL, api.default_comm);
}
EXPORT(barrier);

QMP_status_t PQMP_broadcast(void *data, size_t bytes)
{
    return broadcast(CALL, api.default_comm, data, bytes, 0);
}
EXPORT(broadcast);

QMP_status_t PQMP_sum_double(double *value)
{
    return reduce(CALL, api.default_comm, value, 1, &sum_of_doubles);
}
EXPORT(sum_double);

QMP_status_t PQMP_sum_double_array(double values[], int n)
{
    return reduce(CALL, api.default_comm, values, n, &sum_of_doubles);
}
EXPORT(sum_double_array);
