/* The worker thread of builds with MPI, started by hand so that it can run under ThreadSanitizer.
 */
#include "core/worker.h"
#include "buffer.h"

#include <unistd.h>

/* The even rank makes no call until the odd one, which does wait, has had its chunks. */
TEST(the_worker_moves_messages_while_the_program_is_away)
{
    struct buffer buffer = buffer_create(HEAP, SHORT_STRIDED, 3 * MIB);
    QMP_msghandle_t handle =
        (rank % 2 ? QMP_declare_receive_from : QMP_declare_send_to)(buffer.msgmem, rank ^ 1, 0);
    struct fault fault;
    char flag[64];

    CHECK(ranks % 2 == 0 && worker_start(&fault));
    snprintf(flag, sizeof flag, "/dev/shm/qmp-worker-test-%d-%d", (int)getppid(), rank / 2);
    if (rank % 2 == 0)
        buffer_fill(&buffer, 1);
    CHECK_OK(QMP_start(handle));
    while (rank % 2 == 0 && unlink(flag) != 0)
        usleep(1000);
    CHECK_OK(QMP_wait(handle));
    CHECK(rank % 2 == 0 || symlink("received", flag) == 0);
    buffer_check(&buffer, 1, buffer.bytes);
    QMP_free_msghandle(handle);
    buffer_destroy(&buffer);
}
