#include "calls.h"

#include "bench/library.h"

#include <qmp.h>

/* No call is checked here: one that fails prints its cause and ends the job. */

static void declare_topology(const int extents[AXES])
{
    if (!QMP_logical_topology_is_declared() &&
        QMP_declare_logical_topology_map(extents, AXES, (int[]){0, 1, 2, 3}, AXES) != QMP_SUCCESS)
        bench_fatal("cannot declare a topology: %s", QMP_get_error_string(NULL));
}

static void *declare_msgmem(const struct buffer *buffer)
{
    if (!buffer->gap)
        return QMP_declare_msgmem(buffer->start, buffer->bytes);
    size_t first = blocks_in_first_half(buffer);
    ptrdiff_t stride = (ptrdiff_t)buffer_stride(buffer);

    return QMP_declare_strided_array_msgmem(
        (void *[]){buffer->start, buffer->start + first * buffer_stride(buffer)},
        (size_t[]){buffer->block, buffer->block},
        (int[]){(int)first, (int)(buffer->blocks - first)}, (ptrdiff_t[]){stride, stride}, 2);
}

static void free_msgmem(void *msgmem)
{
    QMP_free_msgmem(msgmem);
}

static void *declare_send(void *msgmem, struct endpoint to)
{
    return to.direction ? QMP_declare_send_relative(msgmem, to.axis, to.direction, 0)
                        : QMP_declare_send_to(msgmem, to.rank, 0);
}

static void *declare_receive(void *msgmem, struct endpoint from)
{
    return from.direction ? QMP_declare_receive_relative(msgmem, from.axis, from.direction, 0)
                          : QMP_declare_receive_from(msgmem, from.rank, 0);
}

static void *declare_multiple(void *parts[], size_t count)
{
    QMP_msghandle_t handles[PARTS_MAX];

    for (size_t i = 0; i < count; i++)
        handles[i] = parts[i];
    return QMP_declare_multiple(handles, (int)count);
}

static void *declare_pair(void *receive, void *send)
{
    return QMP_declare_send_recv_pairs((QMP_msghandle_t[]){receive, send}, 2);
}

static void free_handle(void *handle)
{
    QMP_free_msghandle(handle);
}

static void start(void *handle)
{
    QMP_start(handle);
}

static bool is_complete(void *handle)
{
    return QMP_is_complete(handle);
}

static void await(void *handle)
{
    QMP_wait(handle);
}

static void sum_double(double *value)
{
    QMP_sum_double(value);
}

const struct calls calls = {
    .declare_topology = declare_topology,
    .allocate_memory = library_allocate,
    .free_memory = library_free,
    .declare_msgmem = declare_msgmem,
    .free_msgmem = free_msgmem,
    .declare_send = declare_send,
    .declare_receive = declare_receive,
    .declare_multiple = declare_multiple,
    .declare_pair = declare_pair,
    .free_handle = free_handle,
    .start = start,
    .is_complete = is_complete,
    .wait = await,
    .sum_double = sum_double,
};
