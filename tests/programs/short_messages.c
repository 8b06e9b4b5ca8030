/*
 * For callgrind: ROUNDS times, each rank starts and waits for a send and a receive of 8 bytes. The
 * calls to count are made from functions named counted_*. Ranks tell each other through the shared
 * file that a message has been sent, and then leave it time to arrive, so no poll is in vain.
 */
#include "check.h"

#include <fcntl.h>
#include <qmp.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 256, WARM_UP = 16 };

static QMP_msghandle_t send, receive;

static inline void post(void)
{
    QMP_start(receive);
    QMP_start(send);
    QMP_wait(send);
}

/* The statement after the calls keeps the compiler from jumping to the last. */
static NOINLINE void counted_post(void)
{
    post();
    __asm__ volatile("");
}

static NOINLINE void counted_wait(void)
{
    QMP_wait(receive);
    __asm__ volatile("");
}

static void meet(atomic_int *arrivals)
{
    int goal = (atomic_fetch_add(arrivals, 1) / 2 + 1) * 2;

    do
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    while (*arrivals < goal);
}

int main(int argc, char **argv)
{
    QMP_thread_level_t provided;
    uint64_t in = UINT64_MAX, out = 0;

    QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SINGLE, &provided);
    int peer = 1 - QMP_get_node_number(), file = open(argv[1], O_RDWR | O_CREAT, 0600);

    CHECK(file >= 0 && ftruncate(file, sizeof(atomic_int)) == 0);
    atomic_int *arrivals =
        mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    send = QMP_declare_send_to(QMP_declare_msgmem(&out, sizeof out), peer, 0);
    receive = QMP_declare_receive_from(QMP_declare_msgmem(&in, sizeof in), peer, 0);
    for (out = 0; out < WARM_UP; out++) {
        post();
        QMP_wait(receive);
    }
    for (; out < WARM_UP + ROUNDS; out++) {
        meet(arrivals);
        counted_post();
        meet(arrivals);
        counted_wait();
        CHECK_EQUAL(in, out);
    }
    QMP_finalize_msg_passing();
    return 0;
}
