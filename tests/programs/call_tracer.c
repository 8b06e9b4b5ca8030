/*
 * Through the profiling interface, the last rank prints a letter for each of these calls to its
 * standard error, and begins a new line at each barrier:
 *
 *     A allocate   r, s declare a receive, a send by rank   R, S the same by direction
 *     F free       M declare a multiple    P declare pairs  V declare a strided array
 *     [ start      ] wait    ? a poll that succeeds         x free a handle    + sum a double
 *
 * If TEST_FAULT is set, each start also spoils the last byte of the send that was declared last.
 */
#include <QMP_profiling.h>
#include <stdbool.h>
#include <stdlib.h>

static char *last_byte, *last_sent_byte;

static bool is_traced(void)
{
    return PQMP_get_node_number() == PQMP_get_number_of_nodes() - 1;
}

static void trace(char letter)
{
    if (is_traced())
        fputc(letter, stderr);
}

#define TRACED(letter, type, name, parameters, arguments) \
    type QMP_##name parameters                            \
    {                                                     \
        trace(letter);                                    \
        return PQMP_##name arguments;                     \
    }

TRACED('\n', QMP_status_t, barrier, (void), ())
TRACED('A', QMP_mem_t *, allocate_memory, (size_t bytes), (bytes))
TRACED('r', QMP_msghandle_t, declare_receive_from, (QMP_msgmem_t msgmem, int node, int priority),
       (msgmem, node, priority))
TRACED('R', QMP_msghandle_t, declare_receive_relative,
       (QMP_msgmem_t msgmem, int axis, int dir, int priority), (msgmem, axis, dir, priority))
TRACED('M', QMP_msghandle_t, declare_multiple, (QMP_msghandle_t parts[], int n), (parts, n))
TRACED('P', QMP_msghandle_t, declare_send_recv_pairs, (QMP_msghandle_t parts[], int n), (parts, n))
TRACED(']', QMP_status_t, wait, (QMP_msghandle_t handle), (handle))
TRACED('+', QMP_status_t, sum_double, (double *value), (value))

void QMP_free_memory(QMP_mem_t *memory)
{
    trace('F');
    PQMP_free_memory(memory);
}

QMP_msgmem_t QMP_declare_msgmem(const void *base, size_t bytes)
{
    last_byte = bytes ? (char *)base + bytes - 1 : NULL;
    return PQMP_declare_msgmem(base, bytes);
}

QMP_msgmem_t QMP_declare_strided_array_msgmem(void *base[], size_t block[], int blocks[],
                                              ptrdiff_t stride[], int n)
{
    trace('V');
    last_byte = (char *)base[n - 1] + (blocks[n - 1] - 1) * stride[n - 1] + block[n - 1] - 1;
    return PQMP_declare_strided_array_msgmem(base, block, blocks, stride, n);
}

QMP_msghandle_t QMP_declare_send_to(QMP_msgmem_t msgmem, int node, int priority)
{
    trace('s');
    last_sent_byte = last_byte;
    return PQMP_declare_send_to(msgmem, node, priority);
}

QMP_msghandle_t QMP_declare_send_relative(QMP_msgmem_t msgmem, int axis, int dir, int priority)
{
    trace('S');
    last_sent_byte = last_byte;
    return PQMP_declare_send_relative(msgmem, axis, dir, priority);
}

void QMP_free_msghandle(QMP_msghandle_t handle)
{
    trace('x');
    last_sent_byte = NULL;
    PQMP_free_msghandle(handle);
}

QMP_status_t QMP_start(QMP_msghandle_t handle)
{
    trace('[');
    if (last_sent_byte && is_traced() && getenv("TEST_FAULT"))
        ++*last_sent_byte;
    return PQMP_start(handle);
}

QMP_bool_t QMP_is_complete(QMP_msghandle_t handle)
{
    QMP_bool_t is_complete = PQMP_is_complete(handle);

    if (is_complete)
        trace('?');
    return is_complete;
}
