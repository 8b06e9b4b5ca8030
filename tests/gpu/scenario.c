/* Jobs with GPUs that end in some particular way, for the scripts to judge. */
#include "gpu_support.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void join(void)
{
    CHECK_OK(QMP_init_msg_passing(NULL, NULL, QMP_THREAD_SINGLE, NULL));
    rank = QMP_get_node_number();
    ranks = QMP_get_number_of_nodes();
    next_rank = (rank + 1) % ranks;
    previous_rank = (rank + ranks - 1) % ranks;
}

static struct ring_pair declare(enum memory memory, enum shape shape)
{
    return ring_pair_declare(buffer_create(memory, shape, 96 * KIB),
                             buffer_create(memory, shape, 96 * KIB));
}

static void exchange_and_leave(enum memory memory, enum shape shape)
{
    struct ring_pair pair = declare(memory, shape);

    for (enum order order = 0; order < ORDERS; order++)
        ring_pair_run(&pair, order);
    QMP_printf("direct %d, copied %d, staged %d", counter("gpu_direct_messages") > 0,
               counter("gpu_copied_bytes") > 0, counter("gpu_staged_bytes") > 0);
    QMP_finalize_msg_passing();
    ring_pair_free(&pair);
    CHECK_EQUAL(mock()->mappings, 0);
}

/* Each rank has chosen its GPU before init. */
TEST(exchange)
{
    const char *number = getenv("PMI_RANK");

    use_gpu(number && *number == '1');
    join();
    exchange_and_leave(DEVICE_PLAIN, CONTIGUOUS);
}

TEST(exchange_strided)
{
    join();
    exchange_and_leave(DEVICE_PLAIN, SHORT_STRIDED);
}

TEST(exchange_virtual)
{
    join();
    exchange_and_leave(DEVICE_VIRTUAL, CONTIGUOUS);
}

/*
 * The progress thread that a stream has started is asleep when the message comes, and no timer
 * wakes it.
 */
TEST(late_progress_thread_sees_arrivals)
{
    join();
    struct ring_pair pair = declare(POOL, CONTIGUOUS);

    CHECK_OK(QMP_start_on_stream(pair.receive, test_stream()));
    CHECK_OK(QMP_start(pair.send));
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair.receive, pair.send}, 2));
    CHECK_OK(QMP_start(pair.receive));
    CHECK_OK(QMP_barrier());
    uint64_t wakeups = counter("worker_wakeups");

    usleep(rank ? 0 : 300000);
    for (int sleeps = 0; rank == 1 && counter("worker_wakeups") == wakeups; sleeps++) {
        CHECK(sleeps < 50);
        usleep(200000);
    }
    CHECK_OK(QMP_start(pair.send));
    QMP_finalize_msg_passing();
    ring_pair_free(&pair);
}

/* The pool's segment is idle when the next registration fails. */
TEST(exchange_after_the_pool)
{
    join();
    struct ring_pair pair = declare(DEVICE_POOL, CONTIGUOUS);

    ring_pair_free(&pair);
    exchange_and_leave(DEVICE_PLAIN, CONTIGUOUS);
}

TEST(host_memory_makes_no_context)
{
    CHECK_CUDA(cuInit(0));
    join();
    exchange_and_leave(HEAP, FEW_INDEXED);
    CHECK_EQUAL(mock()->contexts, 0);
}

TEST(allocate)
{
    join();
    QMP_mem_t *memory = QMP_allocate_aligned_memory(1000, 256, QMP_MEM_DEVICE | QMP_MEM_DEFAULT);

    QMP_printf("%s", memory && (uintptr_t)QMP_get_memory_pointer(memory) % 256 == 0
                         ? "allocated"
                         : "not allocated");
    QMP_finalize_msg_passing();
    QMP_free_memory(memory);
}

/* Nothing is waited for, and one receive of the multiple has no send. */
TEST(finalize_drains)
{
    join();
    struct ring_pair pairs[] = {declare(DEVICE_PLAIN, SHORT_STRIDED),
                                declare(DEVICE_MANAGED, SHORT_STRIDED)};
    QMP_msghandle_t receives =
        QMP_declare_multiple((QMP_msghandle_t[]){pairs[0].receive, pairs[1].receive}, 2);

    buffer_fill(&pairs[0].out, seed_of(rank, 0));
    CHECK_OK(QMP_start_on_stream(pairs[0].send, test_stream()));
    start_and_wait_on_stream(receives);
    QMP_finalize_msg_passing();
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    buffer_check(&pairs[0].in, seed_of(previous_rank, 0), pairs[0].in.bytes);
    ring_pair_free(&pairs[0]);
    ring_pair_free(&pairs[1]);
}

TEST(failed_kernel)
{
    join();
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS);
    void *gate;

    CHECK_OK(QMP_start_on_stream(QMP_declare_multiple(NULL, 0), test_stream()));
    CHECK_CUDA(cuMemHostAlloc(&gate, sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP));
    CHECK_CUDA(cuStreamWaitValue32(test_stream(), (uintptr_t)gate, 1, 0));
    CHECK_OK(QMP_start_on_stream(pair.send, test_stream()));
    if (getenv("TEST_WAITS"))
        CHECK_OK(QMP_wait_on_stream(pair.send, test_stream()));
    mock_fail_context();
    QMP_wait(pair.send);
}

TEST(freed_buffer)
{
    join();
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS);

    buffer_destroy(&pair.out);
    QMP_start(pair.send);
}

/* As QUDA ends: buffers first, then the device, and only then the handles and QMP. */
TEST(reset_before_finalize)
{
    join();
    for (int life = 0; life < 2; life++) {
        CUstream stream;
        CUdevice device;

        use_gpu(0);
        CHECK_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        struct ring_pair plain = declare(DEVICE_PLAIN, CONTIGUOUS),
                         pooled = declare(DEVICE_POOL, LONG_STRIDED);
        QMP_mem_t *large = QMP_allocate_aligned_memory(40 * MIB, 0, QMP_MEM_DEVICE);

        for (enum order order = 0; order < ORDERS; order++) {
            ring_pair_run(&plain, order);
            ring_pair_run(&pooled, order);
        }
        CHECK_OK(QMP_start_on_stream(join_pair(&plain), stream));
        CHECK_OK(QMP_wait_on_stream(plain.send, stream));
        CHECK_CUDA(cuStreamSynchronize(stream));
        buffer_destroy(&plain.out);
        buffer_destroy(&plain.in);
        CHECK_CUDA(cuCtxGetDevice(&device));
        CHECK_CUDA(cuDevicePrimaryCtxReset(device));
        QMP_free_msghandle(plain.send);
        ring_pair_free(&pooled);
        QMP_free_memory(large);
        test_sleep(rank ? 0 : 150000);
        settle();
    }
    QMP_finalize_msg_passing();
}

/* The neighbour's mapping of a freed buffer ends although the send is never freed. */
TEST(buffer_freed_before_its_handle)
{
    join();
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS);

    for (enum order order = 0; order < ORDERS; order++)
        ring_pair_run(&pair, order);
    CHECK_EQUAL(mock()->mappings, 1);
    CHECK_OK(QMP_barrier());
    buffer_destroy(&pair.out);
    buffer_destroy(&pair.in);
    for (int sums = 0, mapped = 1; mapped; sums++) {
        CHECK(sums < 1000);
        test_sleep(rank == sums % 2 ? 20000 : 0);
        mapped = (int)mock()->mappings;
        CHECK_OK(QMP_sum_int(&mapped));
    }
    QMP_finalize_msg_passing();
}

static void *start_and_wait(void *arguments)
{
    void **given = arguments;

    CHECK_OK(QMP_start_on_stream(given[0], given[1]));
    CHECK_OK(QMP_wait_on_stream(given[0], given[1]));
    return NULL;
}

TEST(a_thread_without_a_context_uses_that_of_its_stream)
{
    pthread_t thread;

    use_gpu(1);
    CHECK_OK(QMP_init_msg_passing(NULL, NULL, QMP_THREAD_SERIALIZED, NULL));
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS);
    void *arguments[] = {join_pair(&pair), test_stream()};

    buffer_fill(&pair.out, 1);
    CHECK(pthread_create(&thread, NULL, start_and_wait, arguments) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    buffer_check(&pair.in, 1, pair.in.bytes);
    CHECK_EQUAL(mock()->contexts, 1);
    ring_pair_free(&pair);
    QMP_finalize_msg_passing();
}

static CUgraphExec capture_exchange(struct ring_pair *pair)
{
    CHECK_OK(QMP_bind(join_pair(pair)));
    begin_capture();
    start_and_wait_on_stream(pair->send);
    return end_capture();
}

/* Rank 0 replays a graph that its neighbour never does. */
TEST(replay_without_a_partner)
{
    join();
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS);
    CUgraphExec graph = capture_exchange(&pair);

    if (rank == 0)
        CHECK_CUDA(cuGraphLaunch(graph, test_stream()));
    pause();
}

/* An idle graph is no stall. Finalize sees its replays through, and it may outlive the job. */
TEST(idle_graph)
{
    join();
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS);
    CUgraphExec graph = capture_exchange(&pair);

    test_sleep(getenv("TEST_LATE_REPLAY") ? 0 : 1300000);
    buffer_fill(&pair.out, seed_of(rank, 0));
    for (int i = 0; i < 10; i++)
        CHECK_CUDA(cuGraphLaunch(graph, test_stream()));
    QMP_finalize_msg_passing();
    buffer_check(&pair.in, seed_of(previous_rank, 0), pair.in.bytes);
    if (getenv("TEST_LATE_REPLAY"))
        CHECK_CUDA(cuGraphLaunch(graph, test_stream()));
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    CHECK_CUDA(cuGraphExecDestroy(graph));
    ring_pair_free(&pair);
}

TEST(too_long_on_a_stream)
{
    join();
    struct ring_pair pair = ring_pair_declare(buffer_create(DEVICE_PLAIN, CONTIGUOUS, 9),
                                              buffer_create(DEVICE_PLAIN, CONTIGUOUS, 8));

    QMP_start(pair.send);
    QMP_start_on_stream(pair.receive, test_stream());
    QMP_wait_on_stream(pair.receive, test_stream());
    cuStreamSynchronize(test_stream());
}

TEST(bad_streams)
{
    join();
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS);

    errors_begin();
    CHECK_REFUSED(QMP_start_on_stream(pair.send, &pair), QMP_INVALID_ARG, "cannot use the stream");
    errors_end();
    CHECK_OK(QMP_wait_on_stream(pair.send, NULL));
    ring_pair_run(&pair, TOGETHER);
    QMP_finalize_msg_passing();
    ring_pair_free(&pair);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    test_run(argc, argv, false, NULL);
    return 0;
}
