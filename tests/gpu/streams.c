/* Exchanges and sums in the order of a stream. */
#include "gpu_support.h"

#include <stdatomic.h>
#include <stdlib.h>

static void copy_on_stream(const struct buffer *to, const struct buffer *from)
{
    CHECK_CUDA(cuMemcpyAsync((uintptr_t)to->storage, (uintptr_t)from->storage, from->storage_bytes,
                             test_stream()));
}

/* Holds the stream until the test opens it, so a call that blocked would never return. */
static _Atomic uint32_t *close_gate(void)
{
    static _Atomic uint32_t *gate;
    void *memory;

    test_stream();
    if (!gate) {
        CHECK_CUDA(cuMemHostAlloc(&memory, sizeof *gate, CU_MEMHOSTALLOC_DEVICEMAP));
        gate = memory;
    }
    *gate = 0;
    CHECK_CUDA(cuStreamWaitValue32(test_stream(), (uintptr_t)gate, 1, CU_STREAM_WAIT_VALUE_GEQ));
    return gate;
}

static void run_rounds(enum memory memory, enum shape shape, size_t bytes)
{
    enum { ROUNDS = 4 };
    struct ring_pair pair = ring_pair_declare(buffer_create(memory, shape, bytes),
                                              buffer_create(DEVICE_PLAIN, shape, bytes));
    struct buffer sources[ROUNDS], results[ROUNDS];

    for (size_t i = 0; i < ROUNDS; i++) {
        sources[i] = buffer_create(DEVICE_PLAIN, shape, bytes);
        results[i] = buffer_create(DEVICE_PLAIN, shape, bytes);
        buffer_fill(&sources[i], seed_of(rank, i));
    }
    _Atomic uint32_t *gate = close_gate();

    for (size_t i = 0; i < ROUNDS; i++) {
        copy_on_stream(&pair.out, &sources[i]);
        CHECK_OK(QMP_start_on_stream(pair.send, test_stream()));
        CHECK_OK(QMP_start_on_stream(pair.receive, test_stream()));
        CHECK_OK(QMP_wait_on_stream(pair.send, test_stream()));
        CHECK_OK(QMP_wait_on_stream(pair.receive, test_stream()));
        copy_on_stream(&results[i], &pair.in);
    }
    /*
     * Odd ranks are late, so what the others send finds its receives still waiting for their
     * stream.
     */
    *gate = rank % 2 == 0;
    CHECK_OK(QMP_barrier());
    *gate = 1;
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    for (size_t i = 0; i < ROUNDS; i++) {
        buffer_check(&results[i], seed_of(previous_rank, i), bytes);
        buffer_destroy(&sources[i]);
        buffer_destroy(&results[i]);
    }
    ring_pair_run(&pair, TOGETHER);
    ring_pair_free(&pair);
}

TEST(queued_exchanges_keep_their_order_with_the_work_around_them)
{
    static const size_t lengths[] = {96, 24 * KIB, 1200 * KIB};

    for (size_t i = 0; i < 3 * COUNT_OF(lengths); i++) {
        test_context("mix %zu", i);
        run_rounds(i % 3 == 2 ? HOST_PINNED : DEVICE_POOL, i % 3 == 1 ? LONG_STRIDED : CONTIGUOUS,
                   lengths[i / 3]);
    }
}

TEST(a_start_on_a_stream_matches_in_the_order_of_the_calls)
{
    struct ring_pair first = ring_pair_declare(buffer_create(DEVICE_PLAIN, CONTIGUOUS, 96 * KIB),
                                               buffer_create(DEVICE_PLAIN, CONTIGUOUS, 96 * KIB));
    struct ring_pair second = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 96 * KIB),
                                                buffer_create(POOL, CONTIGUOUS, 96 * KIB));

    buffer_fill(&first.out, seed_of(rank, 1));
    _Atomic uint32_t *gate = close_gate();

    CHECK_OK(QMP_start_on_stream(first.send, test_stream()));
    CHECK_OK(QMP_start(first.receive));
    CHECK_OK(QMP_wait_on_stream(first.receive, test_stream()));
    ring_pair_run(&second, TOGETHER);
    CHECK(!QMP_is_complete(first.send));
    errors_begin();
    CHECK_REFUSED(QMP_start(first.send), QMP_INVALID_OP, "started and not waited for");
    CHECK_REFUSED(QMP_start(first.receive), QMP_INVALID_OP, "has not got past the wait");
    errors_end();
    CHECK_OK(QMP_barrier());
    *gate = 1;
    CHECK_OK(QMP_wait(first.send));
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    buffer_check(&first.in, seed_of(previous_rank, 1), first.in.bytes);
    ring_pair_free(&first);
    ring_pair_free(&second);
}

/* More starts than a stream of the mock driver holds, and memory given back while it waits. */
TEST(starts_may_be_queued_without_waits_and_their_handle_freed)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(DEVICE_POOL, CONTIGUOUS, 960),
                                              buffer_create(DEVICE_POOL, CONTIGUOUS, 960));
    QMP_msghandle_t both = QMP_declare_multiple((QMP_msghandle_t[]){pair.receive, pair.send}, 2);
    QMP_mem_t *large = QMP_allocate_aligned_memory(40 * MIB, 0, QMP_MEM_DEVICE);

    buffer_fill(&pair.out, seed_of(rank, 0));
    for (int i = 0; i < 400; i++) {
        CHECK_OK(QMP_start_on_stream(both, test_stream()));
        if (i % 3 == 0)
            CHECK_OK(QMP_wait_on_stream(both, test_stream()));
    }
    QMP_free_memory(large);
    QMP_free_msghandle(both);
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    buffer_check(&pair.in, seed_of(previous_rank, 0), 960);
    pair.send = pair.receive = NULL;
    ring_pair_free(&pair);
}

/* The gate stands for a long kernel, which unmapping would wait for. */
TEST(a_peer_that_frees_its_send_does_not_hold_up_the_host)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(DEVICE_PLAIN, CONTIGUOUS, 96 * KIB),
                                              buffer_create(DEVICE_PLAIN, CONTIGUOUS, 96 * KIB));

    ring_pair_run(&pair, TOGETHER);
    _Atomic uint32_t *gate = close_gate();

    CHECK_OK(QMP_barrier());
    QMP_free_msghandle(pair.send);
    pair.send = NULL;
    for (int i = 0; i < 10; i++)
        CHECK_OK(QMP_barrier());
    *gate = 1;
    ring_pair_free(&pair);
}

TEST(a_declared_sum_on_a_gpu_gives_the_bits_of_the_host)
{
    enum { COUNT = 5000 };
    static double values[COUNT], results[COUNT];
    uint64_t random = seed_of(rank, 0);
    CUdeviceptr on_gpu;

    test_stream();
    CHECK_CUDA(cuMemAlloc(&on_gpu, sizeof values));
    QMP_msghandle_t sum = QMP_declare_sum_double_array((double *)(uintptr_t)on_gpu, COUNT);

    for (size_t i = 0; i < COUNT; i++)
        values[i] = 1.0 / (double)(1 + random_below(&random, 1000));
    device_buffers->copy((void *)(uintptr_t)on_gpu, values, sizeof values);
    CHECK_OK(QMP_start(sum));
    CHECK_OK(QMP_sum_double_array(values, COUNT));
    CHECK_OK(QMP_wait(sum));
    _Atomic uint32_t *gate = close_gate();

    for (int i = 0; i < 2; i++) {
        CHECK_OK(QMP_start_on_stream(sum, test_stream()));
        CHECK_OK(QMP_sum_double_array(values, COUNT));
    }
    CHECK_OK(QMP_wait_on_stream(sum, test_stream()));
    *gate = 1;
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    device_buffers->copy(results, (void *)(uintptr_t)on_gpu, sizeof results);
    for (size_t i = 0; i < COUNT; i++)
        CHECK(results[i] == values[i]);
    QMP_free_msghandle(sum);
    CHECK_CUDA(cuMemFree(on_gpu));
}
