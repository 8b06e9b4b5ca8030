#include "api/api.h"

#include "accel/accel.h"

static QMP_status_t reduce(const char *call, struct comm *comm, void *values, int n,
                           const struct reduction *reduction)
{
    QMP_status_t status = check_comm(call, comm);

    if (unlikely(status || (status = check_array(call, values, "the data", n))))
        return status;
    api_enter_wait(call);
    coll_reduce(comm, values, (size_t)n * reduction->element_bytes, reduction);
    api_leave();
    return QMP_SUCCESS;
}

static QMP_status_t sum_in_double(const char *call, struct comm *comm, float *value)
{
    double wide = value ? *value : 0;
    QMP_status_t status = reduce(call, comm, value ? &wide : NULL, 1, &sum_of_doubles);

    if (value && !status)
        *value = (float)wide;
    return status;
}

static QMP_status_t sum_extended(const char *call, struct comm *comm, double *value)
{
    long double wide = value ? *value : 0;
    QMP_status_t status = reduce(call, comm, value ? &wide : NULL, 1, &sum_of_long_doubles);

    if (value && !status)
        *value = (double)wide;
    return status;
}

static QMP_status_t reduce_by_function(const char *call, struct comm *comm, void *data,
                                       size_t bytes, QMP_binary_func function)
{
    QMP_status_t status = check_data(call, comm, data, bytes);

    if (status)
        return status;
    if (!function)
        return usage_error(call, QMP_INVALID_ARG, "the function is NULL");
    api_enter_wait(call);
    coll_reduce(comm, data, bytes, &(struct reduction){COLL_BINARY_REDUCTION, 1, NULL, function});
    api_leave();
    return QMP_SUCCESS;
}

static QMP_msghandle_t declare_sum(const char *call, struct comm *comm, double values[], int n)
{
    if (check_comm(call, comm) || check_array(call, values, "the data", n))
        return NULL;
    struct layout layout = layout_contiguous(values, (size_t)n * sizeof *values);
    struct gpu_memory memory;
    struct errmsg err;
    struct handle *handle = NULL;

    api_enter();
    enum location location = device_locate(&layout, &memory, &err);

    if (location == LOCATION_HOST)
        handle = handle_create_for_sum(
            declared_sum_create(comm, (struct span){layout.base, layout.bytes}, NULL));
    else if (location == LOCATION_GPU)
        handle = accel_declare_sum(comm, &layout, &memory, &err);
    api_leave();
    if (location == LOCATION_UNUSABLE)
        usage_error(call, QMP_BAD_MEMORY, "%s", err.text);
    else if (!handle)
        soft_error(call, QMP_NOMEM_ERR, "%s",
                   location == LOCATION_GPU ? err.text : "out of memory");
    return (QMP_msghandle_t)handle;
}

ON_COMM(QMP_status_t, sum_int, (int *value), reduce(CALL, on, value, 1, &sum_of_ints));
ON_COMM(QMP_status_t, sum_uint64_t, (uint64_t * value),
        reduce(CALL, on, value, 1, &sum_of_uint64s));
ON_COMM(QMP_status_t, sum_float, (float *value), sum_in_double(CALL, on, value));
ON_COMM(QMP_status_t, sum_double, (double *value), reduce(CALL, on, value, 1, &sum_of_doubles));
ON_COMM(QMP_status_t, sum_long_double, (long double *value),
        reduce(CALL, on, value, 1, &sum_of_long_doubles));
ON_COMM(QMP_status_t, sum_double_extended, (double *value), sum_extended(CALL, on, value));
ON_COMM(QMP_status_t, sum_float_array, (float values[], int n),
        reduce(CALL, on, values, n, &sum_of_floats));
ON_COMM(QMP_status_t, sum_double_array, (double values[], int n),
        reduce(CALL, on, values, n, &sum_of_doubles));
ON_COMM(QMP_status_t, sum_long_double_array, (long double values[], int n),
        reduce(CALL, on, values, n, &sum_of_long_doubles));
ON_COMM(QMP_status_t, max_float, (float *value), reduce(CALL, on, value, 1, &max_of_floats));
ON_COMM(QMP_status_t, max_double, (double *value), reduce(CALL, on, value, 1, &max_of_doubles));
ON_COMM(QMP_status_t, min_float, (float *value), reduce(CALL, on, value, 1, &min_of_floats));
ON_COMM(QMP_status_t, min_double, (double *value), reduce(CALL, on, value, 1, &min_of_doubles));
ON_COMM(QMP_status_t, xor_ulong, (unsigned long *value),
        reduce(CALL, on, value, 1, &xor_of_ulongs));
ON_COMM(QMP_status_t, binary_reduction, (void *data, size_t bytes, QMP_binary_func function),
        reduce_by_function(CALL, on, data, bytes, function));
ON_COMM(QMP_msghandle_t, declare_sum_double_array, (double values[], int n),
        declare_sum(CALL, on, values, n));
