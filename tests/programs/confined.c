/* Jobs of ranks that have closed, limited or hidden something. Each case is a job of its own. */
#include "buffer.h"
#include "pages.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* With each rank in turn, so that most connections are made only now. */
static void exchange_with_all(enum memory memory, size_t bytes)
{
    for (int distance = 1; distance < ranks; distance++) {
        next_rank = (rank + distance) % ranks;
        previous_rank = (rank + ranks - distance) % ranks;
        struct ring_pair pair = ring_pair_declare(buffer_create(memory, CONTIGUOUS, bytes),
                                                  buffer_create(memory, CONTIGUOUS, bytes));

        for (enum order order = 0; order < ORDERS; order++) {
            QMP_printf("this must go nowhere, or to the launcher");
            ring_pair_run(&pair, order);
        }
        ring_pair_free(&pair);
    }
}

/* On shm, allocated buffers are to stay as fast. */
static void exchange_everything(void)
{
    exchange_with_all(POOL, 40 * KIB);
    CHECK(!transport_is("shm") || !counter("chunked_bytes"));
    exchange_with_all(HEAP, 40 * KIB);
}

static void close_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        close(stream);
}

/* For UCX, placeholders stay. */
static void exchange_with_closed_streams(void)
{
    exchange_everything();
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        int flags = fcntl(stream, F_GETFL);

        CHECK(flags < 0 || (flags == O_PATH && transport_is("ucx")));
    }
    QMP_finalize_msg_passing();
}

TEST(streams_closed_before_init)
{
    close_standard_streams();
    job_join();
    exchange_with_closed_streams();
}

TEST(streams_closed_after_init)
{
    job_join();
    close_standard_streams();
    exchange_with_closed_streams();
}

TEST(as_started)
{
    job_join();
    exchange_everything();
    QMP_finalize_msg_passing();
}

TEST(undumpable_before_init)
{
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    as_started();
}

TEST(undumpable_after_init)
{
    job_join();
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    exchange_everything();
    QMP_finalize_msg_passing();
}

/* For shm with QMP_SINGLE_COPY=on, and a user other than root. */
TEST(undumpable_after_single_copies)
{
    job_join();
    exchange_with_all(HEAP, 40 * KIB);
    uint64_t single = counter("single_copy_bytes");

    CHECK_EQUAL(single + counter("chunked_bytes"), 40 * KIB * ORDERS * (size_t)(ranks - 1));
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    CHECK_OK(QMP_barrier());
    exchange_with_all(HEAP, 40 * KIB);
    CHECK_EQUAL(counter("single_copy_bytes"), single);
    printf("%s single copies\n", single ? "made" : "no");
    QMP_finalize_msg_passing();
}

static void *work_alone(UNUSED void *argument)
{
    test_sleep(100000);
    exchange_everything();
    QMP_finalize_msg_passing();
    return NULL;
}

/* The process ends with its last thread, so none of the library's may be left. */
TEST(first_thread_exits)
{
    pthread_t thread;

    job_join();
    CHECK(pthread_create(&thread, NULL, work_alone, NULL) == 0);
    pthread_exit(NULL);
}

static void limit_address_space(size_t spare_bytes)
{
    size_t limit = memory_figure("VmSize") + spare_bytes;

    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
}

/* For shm. There is no room for the neighbour's arena, let alone its field. */
TEST(little_address_space)
{
    job_join();
    QMP_mem_t *field = QMP_allocate_memory(1024 * MIB), *buffer = QMP_allocate_memory(1);
    char *face = QMP_get_memory_pointer(field);
    QMP_msghandle_t handle = (rank ? QMP_declare_receive_from : QMP_declare_send_to)(
        QMP_declare_msgmem(face, 40 * KIB), next_rank, 0);

    CHECK_OK(QMP_barrier());
    limit_address_space(16 * MIB);
    bytes_fill(face, 40 * KIB, (uint64_t)rank);
    CHECK_OK(QMP_start(handle));
    CHECK_OK(QMP_wait(handle));
    bytes_check(face, 40 * KIB, 0);
    uint64_t copied = counter("chunked_bytes");

    exchange_with_all(POOL, 40 * KIB);
    exchange_with_all(POOL, 300 * KIB);
    CHECK_EQUAL(counter("chunked_bytes") - copied, 340 * KIB * ORDERS);
    QMP_free_memory(buffer);
    QMP_finalize_msg_passing();
}

static void do_nothing(UNUSED void *argument)
{
}

TEST(no_address_space_for_a_childs_copy)
{
    job_join();
    CHECK(QMP_allocate_memory(MIB));
    limit_address_space(MIB);
    in_forked_child(do_nothing, NULL);
    QMP_finalize_msg_passing();
}

static char *handlers_memory;

static void write_before_fork(void)
{
    QMP_free_memory(QMP_allocate_memory(MIB));
    *handlers_memory = 1;
}

static void write_in_child(void)
{
    ++*handlers_memory;
}

static void check_both_have_written(UNUSED void *argument)
{
    CHECK_EQUAL(*handlers_memory, 2);
}

TEST(fork_handlers_from_before_init)
{
    CHECK(pthread_atfork(write_before_fork, NULL, write_in_child) == 0);
    job_join();
    handlers_memory = QMP_get_memory_pointer(QMP_allocate_memory(1));
    in_forked_child(check_both_have_written, NULL);
    CHECK_EQUAL(*handlers_memory, 1);
    QMP_finalize_msg_passing();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    job_end_on_stall("60");
    test_run(argc, argv, false, NULL);
    return 0;
}
