/* Makes a known number of calls of each kind. Rank 1 is 0.2 s late for the first barrier. */
#include <qmp.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    QMP_thread_level_t provided;
    int sum = 1;

    QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SINGLE, &provided);
    int rank = QMP_get_node_number();
    QMP_mem_t *memory = QMP_allocate_memory(64);
    QMP_msgmem_t msgmem = QMP_declare_msgmem(QMP_get_memory_pointer(memory), 64);
    QMP_msghandle_t handle =
        rank ? QMP_declare_send_to(msgmem, 0, 0)
             : QMP_comm_declare_receive_from(QMP_comm_get_default(), msgmem, 1, 0);

    for (int i = 0; i < 7; i++) {
        QMP_start(handle);
        QMP_wait_all(&handle, 1);
    }
    QMP_free_msghandle(handle);
    QMP_free_msgmem(msgmem);
    QMP_free_memory(memory);
    usleep(rank ? 200000 : 0);
    QMP_barrier();
    QMP_sum_int(&sum);
    QMP_comm_sum_int(QMP_comm_get_default(), &sum);
    QMP_printf("the sum is %d", sum);
    QMP_finalize_msg_passing();
    QMP_finalize_msg_passing();
    return 0;
}
