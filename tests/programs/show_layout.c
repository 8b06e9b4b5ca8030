/* Prints what the -qmp-* flags have made of this rank, after laying out a lattice of 12 by 12. */
#include <qmp.h>

static void print_numbers(const char *name, const int *numbers, int count)
{
    printf(" %s", name);
    for (int i = 0; i < count; i++)
        printf("%c%d", i ? ',' : '=', numbers[i]);
}

int main(int argc, char **argv)
{
    QMP_thread_level_t provided;

    QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SERIALIZED, &provided);
    int rank = QMP_comm_get_node_number(QMP_comm_get_allocated()), members = 1 << rank;

    if (provided != QMP_THREAD_SERIALIZED || QMP_logical_topology_is_declared() ||
        QMP_layout_grid((int[]){12, 12}, 2) != QMP_SUCCESS)
        QMP_abort(3);
    QMP_sum_int(&members);
    printf("%d: %s job=%d/%d node=%d members=%#x", rank,
           QMP_get_msg_passing_type() == QMP_MESH ? "mesh" : "switch", QMP_get_job_number(),
           QMP_get_number_of_jobs(), QMP_get_node_number(), (unsigned)members);
    print_numbers("machine", QMP_get_allocated_dimensions(),
                  QMP_get_allocated_number_of_dimensions());
    print_numbers("at", QMP_get_allocated_coordinates(), QMP_get_allocated_number_of_dimensions());
    print_numbers("geometry", QMP_get_job_geometry(), QMP_get_number_of_job_geometry_dimensions());
    print_numbers("grid", QMP_get_logical_dimensions(), 2);
    print_numbers("place", QMP_get_logical_coordinates(), 2);
    printf(" words=%d", argc - 1);
    while (*++argv)
        printf(" %s", *argv);
    printf("\n");
    QMP_finalize_msg_passing();
    return 0;
}
