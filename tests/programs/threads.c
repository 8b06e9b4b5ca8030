/* At QMP_THREAD_MULTIPLE, each thread runs messages and collectives on a communicator of its own.
 */
#include "buffer.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 40 };

struct thread {
    pthread_t id;
    uint64_t number;
    QMP_comm_t comm;
};

static void shift(QMP_comm_t comm, uint64_t message, size_t bytes)
{
    struct buffer out =
        buffer_create((enum memory)(message % 2), message % 3 ? CONTIGUOUS : FEW_INDEXED, bytes);
    struct buffer in = buffer_create(POOL, CONTIGUOUS, bytes);
    QMP_msghandle_t send = QMP_comm_declare_send_to(comm, out.msgmem, next_rank, 0);
    QMP_msghandle_t receive = QMP_comm_declare_receive_from(comm, in.msgmem, previous_rank, 0);

    buffer_fill(&out, seed_of(rank, message));
    CHECK_OK(QMP_start(send));
    if (bytes <= 64 * KIB && message % 2)
        CHECK_OK(QMP_wait(send));
    CHECK_OK(QMP_start(receive));
    while (!QMP_is_complete(receive))
        ;
    CHECK_OK(QMP_wait(send));
    buffer_check(&in, seed_of(previous_rank, message), bytes);
    QMP_free_msghandle(send);
    QMP_free_msghandle(receive);
    buffer_destroy(&out);
    buffer_destroy(&in);
}

static void *work(void *argument)
{
    const struct thread *thread = argument;
    double value;
    QMP_msghandle_t sum = QMP_comm_declare_sum_double_array(thread->comm, &value, 1);

    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t message = round * THREADS + thread->number, total = message;
        QMP_comm_t copy;

        value = (double)message;
        CHECK_OK(QMP_start(sum));
        CHECK_OK(QMP_comm_split(thread->comm, 0, 0, &copy));
        shift(round % 2 ? copy : thread->comm, message, (size_t)SHAPE_UNIT << message % 11);
        CHECK_OK(QMP_comm_sum_uint64_t(copy, &total));
        CHECK_OK(QMP_comm_free(copy));
        CHECK_OK(QMP_wait(sum));
        CHECK(total == message * (uint64_t)ranks && value == (double)total);
    }
    QMP_free_msghandle(sum);
    return NULL;
}

TEST(threads_communicate_at_once)
{
    struct thread threads[THREADS];

    QMP_profcontrol(1);
    for (uint64_t i = 0; i < THREADS; i++) {
        threads[i].number = i;
        CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &threads[i].comm));
        CHECK(pthread_create(&threads[i].id, NULL, work, &threads[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        CHECK(pthread_join(threads[i].id, NULL) == 0);
        CHECK_OK(QMP_comm_free(threads[i].comm));
    }
}

static void *start_and_wait(void *handle)
{
    for (int round = 0; round < ROUNDS; round++) {
        CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
    }
    return NULL;
}

/* Neither wait can end unless the other thread gets into the library. */
TEST(a_waiting_thread_does_not_keep_out_the_one_that_it_waits_for)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(HEAP, CONTIGUOUS, 100 * KIB),
                                              buffer_create(HEAP, CONTIGUOUS, 100 * KIB));
    pthread_t receiver;

    buffer_fill(&pair.out, seed_of(rank, 0));
    CHECK(pthread_create(&receiver, NULL, start_and_wait, pair.receive) == 0);
    start_and_wait(pair.send);
    CHECK(pthread_join(receiver, NULL) == 0);
    buffer_check(&pair.in, seed_of(previous_rank, 0), pair.in.bytes);
    ring_pair_free(&pair);
}

static void *sum_ones(void *comm)
{
    for (int round = 0; round < ROUNDS; round++) {
        double value = 1;

        CHECK_OK(QMP_comm_sum_double(comm, &value));
        CHECK(value == QMP_comm_get_number_of_nodes(comm));
    }
    return NULL;
}

/* Programs should not do this. Between two ranks any order of the calls is right, so it works. */
TEST(two_threads_in_one_sum_do_not_share_its_requests)
{
    QMP_comm_t pair;
    pthread_t other;

    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), rank / 2, 0, &pair));
    CHECK(pthread_create(&other, NULL, sum_ones, pair) == 0);
    sum_ones(pair);
    CHECK(pthread_join(other, NULL) == 0);
    CHECK_OK(QMP_comm_free(pair));
}
