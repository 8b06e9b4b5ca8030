/*
 * A small profiler, and the example of the PQMP_ layer. Link it into any QMP program, ahead of the
 * library; at finalize, node 0 prints the calls and time of the main functions. It is not for
 * programs that call QMP from several threads at once.
 */
#include <QMP_profiling.h>

enum { START, WAIT, BARRIER, SUM, FUNCTIONS };

static const char *const names[FUNCTIONS] = {"QMP_start", "QMP_wait", "QMP_barrier",
                                             "QMP_sum_double_array"};
static double calls[FUNCTIONS], seconds[FUNCTIONS];

static void record(int function, double start)
{
    calls[function]++;
    seconds[function] += PQMP_time() - start;
}

QMP_status_t QMP_start(QMP_msghandle_t handle)
{
    double start = PQMP_time();
    QMP_status_t status = PQMP_start(handle);

    record(START, start);
    return status;
}

QMP_status_t QMP_wait(QMP_msghandle_t handle)
{
    double start = PQMP_time();
    QMP_status_t status = PQMP_wait(handle);

    record(WAIT, start);
    return status;
}

QMP_status_t QMP_barrier(void)
{
    double start = PQMP_time();
    QMP_status_t status = PQMP_barrier();

    record(BARRIER, start);
    return status;
}

QMP_status_t QMP_sum_double_array(double values[], int n)
{
    double start = PQMP_time();
    QMP_status_t status = PQMP_sum_double_array(values, n);

    record(SUM, start);
    return status;
}

void QMP_finalize_msg_passing(void)
{
    QMP_comm_t all = PQMP_comm_get_allocated();
    int nodes = PQMP_comm_get_number_of_nodes(all);

    PQMP_comm_sum_double_array(all, calls, FUNCTIONS);
    PQMP_comm_sum_double_array(all, seconds, FUNCTIONS);
    for (int i = 0; i < FUNCTIONS && PQMP_comm_is_primary_node(all); i++)
        PQMP_printf("%-20s %10.0f calls %10.6f s per node", names[i], calls[i] / nodes,
                    seconds[i] / nodes);
    PQMP_finalize_msg_passing();
}
