/* A client that makes the library load hwloc and the CUDA driver. */
#include <qmp_ext.h>

int main(int argc, char **argv)
{
    QMP_thread_level_t provided;

    QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SINGLE, &provided);
    int cores = QMP_get_resources(QMP_RESOURCE_CORE, NULL, 0);
    QMP_mem_t *memory = QMP_allocate_aligned_memory(1, QMP_ALIGN_ANY, QMP_MEM_DEVICE);

    QMP_printf("%d cores, and %s device memory", cores, memory ? "some" : "no");
    QMP_free_memory(memory);
    QMP_finalize_msg_passing();
    return 0;
}
