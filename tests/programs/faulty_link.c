/*
 * Through the profiling interface, spoils what the last rank receives from the one before it:
 * TEST_FAULT is "slow" or "corrupt". "sums" spoils its sums, and "faces" swaps its relative
 * receives.
 */
#include <QMP_profiling.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char *last_declared, *spoilt_byte;
static QMP_msghandle_t victim;

static bool has_fault(const char *name)
{
    const char *fault = getenv("TEST_FAULT");

    return fault && strcmp(fault, name) == 0 &&
           PQMP_get_node_number() == PQMP_get_number_of_nodes() - 1;
}

QMP_msgmem_t QMP_declare_msgmem(const void *base, size_t bytes)
{
    last_declared = bytes ? (char *)base + bytes - 1 : NULL;
    return PQMP_declare_msgmem(base, bytes);
}

QMP_msghandle_t QMP_declare_receive_from(QMP_msgmem_t msgmem, int node, int priority)
{
    QMP_msghandle_t handle = PQMP_declare_receive_from(msgmem, node, priority);

    if (last_declared && node == PQMP_get_node_number() - 1) {
        victim = handle;
        spoilt_byte = last_declared;
    }
    return handle;
}

QMP_msghandle_t QMP_declare_receive_relative(QMP_msgmem_t msgmem, int axis, int dir, int priority)
{
    return PQMP_declare_receive_relative(msgmem, axis, has_fault("faces") ? -dir : dir, priority);
}

void QMP_free_msghandle(QMP_msghandle_t handle)
{
    victim = handle == victim ? NULL : victim;
    PQMP_free_msghandle(handle);
}

QMP_status_t QMP_wait(QMP_msghandle_t handle)
{
    QMP_status_t status = PQMP_wait(handle);

    if (handle == victim && has_fault("corrupt"))
        *spoilt_byte ^= 0x10;
    if (handle == victim && has_fault("slow"))
        nanosleep(&(struct timespec){.tv_nsec = 40000000}, NULL);
    return status;
}

QMP_status_t QMP_sum_double_array(double values[], int n)
{
    QMP_status_t status = PQMP_sum_double_array(values, n);

    if (n && has_fault("sums"))
        values[n - 1] *= 1.001;
    return status;
}
