/* Whatever flags the library was built with, a NaN wins, and the program keeps its denormals. */
#include <float.h>
#include <math.h>
#include <qmp.h>

int main(int argc, char **argv)
{
    QMP_thread_level_t provided;
    volatile double least_normal = DBL_MIN;

    QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SINGLE, &provided);
    for (int node = 0; node < QMP_get_number_of_nodes(); node++) {
        double residual = QMP_get_node_number() == node ? NAN : 1e-12;

        QMP_max_double(&residual);
        if (!isnan(residual))
            QMP_error_exit("the maximum has lost the NaN of node %d", node);
    }
    if (least_normal / 2 == 0)
        QMP_error_exit("denormals are flushed to zero");
    QMP_finalize_msg_passing();
    return 0;
}
