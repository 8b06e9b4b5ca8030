/*
 * Through the profiling interface, spoils what the last rank receives from the one before it:
 * TEST_FAULT is "slow" or "corrupt". "sums" spoils its sums, and "faces" swaps its relative
 * receives. "only_neighbours" ends the job if it sends to a rank that no relative send has named.
 */
#include <QMP_profiling.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { AXES_MAX = 4, RANKS_MAX = 64 };

static char *last_declared, *spoilt_byte;
static QMP_msghandle_t victim;
static bool is_neighbour[RANKS_MAX];

static bool has_fault(const char *name)
{
    const char *err = getenv("TEST_FAULT");

    return err && strcmp(err, name) == 0 &&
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

QMP_msghandle_t QMP_comm_declare_send_relative(QMP_comm_t comm, QMP_msgmem_t msgmem, int axis,
                                               int dir, int priority)
{
    int place[AXES_MAX];

    PQMP_comm_get_logical_coordinates_from2(comm, place, PQMP_comm_get_node_number(comm));
    place[axis] += dir;
    is_neighbour[PQMP_comm_get_node_number_from(comm, place)] = true;
    return PQMP_comm_declare_send_relative(comm, msgmem, axis, dir, priority);
}

QMP_msghandle_t QMP_declare_send_to(QMP_msgmem_t msgmem, int node, int priority)
{
    if (has_fault("only_neighbours") && !is_neighbour[node])
        PQMP_abort_string(EXIT_FAILURE, "a send to a rank that is no neighbour");
    return PQMP_declare_send_to(msgmem, node, priority);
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
