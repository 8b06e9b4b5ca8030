/* Exchanges and sums in the order of a stream, and whatever a program may do behind their waits. */
#include "gpu_support.h"

#include <stdatomic.h>
#include <stdlib.h>

static void copy_on_stream(const struct buffer *to, const struct buffer *from)
{
    CHECK_CUDA(cuMemcpyAsync((uintptr_t)to->storage, (uintptr_t)from->storage, from->storage_bytes,
                             test_stream()));
}

static void exchange_on_stream(const struct ring_pair *pair)
{
    CHECK_OK(QMP_start_on_stream(pair->send, test_stream()));
    CHECK_OK(QMP_start_on_stream(pair->receive, test_stream()));
    CHECK_OK(QMP_wait_on_stream(pair->send, test_stream()));
    CHECK_OK(QMP_wait_on_stream(pair->receive, test_stream()));
}

/* Lets the library do what it may synchronize for, which it could not behind a closed gate. */
static _Atomic uint32_t *open_gate(void)
{
    static _Atomic uint32_t *gate;
    QMP_msghandle_t nothing = QMP_declare_multiple(NULL, 0);
    void *memory;

    CHECK_OK(QMP_start_on_stream(nothing, test_stream()));
    CHECK_OK(QMP_wait(nothing));
    QMP_free_msghandle(nothing);
    settle();
    if (!gate) {
        CHECK_CUDA(cuMemHostAlloc(&memory, sizeof *gate, CU_MEMHOSTALLOC_DEVICEMAP));
        gate = memory;
    }
    return gate;
}

/* Holds the stream until the test writes 1, so a call that blocked would never return. */
static _Atomic uint32_t *close_gate(_Atomic uint32_t *gate)
{
    *gate = 0;
    CHECK_CUDA(cuStreamWaitValue32(test_stream(), (uintptr_t)gate, 1, CU_STREAM_WAIT_VALUE_GEQ));
    return gate;
}

static bool needs_queues(long count)
{
    const char *queues = getenv("CUDA_DEVICE_MAX_CONNECTIONS");

    if (!queues || strtol(queues, NULL, 10) >= count)
        return true;
    printf("skipped: it needs %ld hardware queues\n", count);
    return false;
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
    _Atomic uint32_t *gate = close_gate(open_gate());

    for (size_t i = 0; i < ROUNDS; i++) {
        copy_on_stream(&pair.out, &sources[i]);
        exchange_on_stream(&pair);
        copy_on_stream(&results[i], &pair.in);
    }
    /* Odd ranks are late, so what the others send finds its receives still behind their gate. */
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
    static const size_t lengths[] = {96, 24 * KIB, 600 * KIB};

    for (size_t i = 0; i < 3 * COUNT_OF(lengths); i++) {
        test_context("mix %zu", i);
        run_rounds(i % 3 == 2 ? HOST_PINNED : DEVICE_POOL, i % 3 == 1 ? LONG_STRIDED : CONTIGUOUS,
                   lengths[i / 3]);
    }
}

/* The example of the manual. Each kernel is launched for the first time here. */
TEST(the_example_of_the_manual)
{
    for (enum shape shape = CONTIGUOUS; shape <= SHORT_STRIDED; shape++) {
        CUfunction fill_faces = load_kernel("copy_words"), interior = load_kernel("copy_words"),
                   boundary = load_kernel("copy_words");
        struct ring_pair pair = declare_on_gpu(shape, 48 * KIB);
        struct buffer field = buffer_create(DEVICE_PLAIN, shape, 48 * KIB),
                      inside = buffer_create(DEVICE_PLAIN, shape, 48 * KIB),
                      edge = buffer_create(DEVICE_PLAIN, shape, 48 * KIB);
        QMP_msghandle_t halo = join_pair(&pair);

        buffer_fill(&field, seed_of(rank, shape));
        launch_copy(fill_faces, &pair.out, &field);
        CHECK_OK(QMP_start_on_stream(halo, test_stream()));
        launch_copy(interior, &inside, &field);
        CHECK_OK(QMP_wait_on_stream(halo, test_stream()));
        launch_copy(boundary, &edge, &pair.in);
        CHECK_CUDA(cuStreamSynchronize(test_stream()));
        buffer_check(&inside, seed_of(rank, shape), inside.bytes);
        buffer_check(&edge, seed_of(previous_rank, shape), edge.bytes);
        ring_pair_free(&pair);
        buffer_destroy(&field);
        buffer_destroy(&inside);
        buffer_destroy(&edge);
    }
}

static void allocate_and_free(UNUSED struct ring_pair *other)
{
    CUdeviceptr memory;

    CHECK_CUDA(cuMemAlloc(&memory, MIB));
    CHECK_CUDA(cuMemFree(memory));
}

static void load_a_module(UNUSED struct ring_pair *other)
{
    load_kernel("copy_words");
}

static void fill_the_queue(struct ring_pair *other)
{
    for (int i = 0; i < 3000; i++)
        CHECK_CUDA(cuMemsetD8Async((uintptr_t)other->in.storage, 0, 1, test_stream()));
}

static void declare_with_a_large_block(UNUSED struct ring_pair *other)
{
    QMP_mem_t *large = QMP_allocate_aligned_memory(40 * MIB, 0, QMP_MEM_DEVICE);
    QMP_msgmem_t msgmem =
        QMP_declare_strided_msgmem(QMP_get_memory_pointer(large), MIB, 4, 2 * MIB);

    QMP_free_msghandle(QMP_declare_send_to(msgmem, next_rank, 0));
    QMP_free_msgmem(msgmem);
    QMP_free_memory(large);
}

static void move_a_handle(struct ring_pair *other)
{
    CHECK_OK(QMP_change_address(other->send, other->in.storage));
}

/* The neighbour then has a mapping to close, while its own stream waits. */
static void free_a_send(struct ring_pair *other)
{
    QMP_free_msghandle(other->send);
    other->send = NULL;
    for (int i = 0; i < 4; i++)
        QMP_is_complete(other->receive);
}

/* Odd ranks start late, so the others block in the driver while their message is still to come. */
TEST(whatever_synchronizes_behind_a_wait_only_delays_its_caller)
{
    static void (*const acts[])(struct ring_pair *) = {
        allocate_and_free,          load_a_module, fill_the_queue,
        declare_with_a_large_block, move_a_handle, free_a_send};

    for (size_t i = 0; i < COUNT_OF(acts); i++) {
        struct ring_pair pair = declare_on_gpu(i % 2 ? CONTIGUOUS : LONG_STRIDED, 96 * KIB),
                         other = declare_on_gpu(CONTIGUOUS, 96 * KIB);

        test_context("act %zu", i);
        ring_pair_run(&other, TOGETHER);
        for (uint64_t round = 0; round < 2; round++) {
            buffer_fill(&pair.out, seed_of(rank, round));
            test_sleep(rank % 2 ? 10000 : 0);
            exchange_on_stream(&pair);
            acts[i](&other);
            CHECK_CUDA(cuStreamSynchronize(test_stream()));
            buffer_check(&pair.in, seed_of(previous_rank, round), pair.in.bytes);
        }
        ring_pair_free(&pair);
        ring_pair_free(&other);
    }
}

/* The wait ends only after the other exchange, whose copies may be queued behind it. */
TEST(the_host_drives_an_exchange_while_a_stream_waits)
{
    for (enum shape shape = CONTIGUOUS; shape <= SHORT_STRIDED; shape++) {
        struct ring_pair late = declare_on_gpu(CONTIGUOUS, 96),
                         pair = declare_on_gpu(shape, 96 * KIB);

        buffer_fill(&late.out, seed_of(rank, 0));
        buffer_fill(&pair.out, seed_of(rank, 1));
        CHECK_OK(QMP_start(pair.receive));
        start_and_wait_on_stream(late.receive);
        CHECK_OK(QMP_barrier());
        CHECK_OK(QMP_start(pair.send));
        CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair.send, pair.receive}, 2));
        CHECK_OK(QMP_start(late.send));
        CHECK_OK(QMP_wait(late.send));
        CHECK_CUDA(cuStreamSynchronize(test_stream()));
        buffer_check(&late.in, seed_of(previous_rank, 0), late.in.bytes);
        buffer_check(&pair.in, seed_of(previous_rank, 1), pair.in.bytes);
        ring_pair_free(&late);
        ring_pair_free(&pair);
    }
}

/* It never synchronizes, so the library has to find a moment for its mappings by itself. */
TEST(a_program_that_runs_ahead_of_its_stream_gets_the_fast_path)
{
    struct ring_pair pair = declare_on_gpu(CONTIGUOUS, 24 * KIB);
    QMP_msghandle_t halo = join_pair(&pair);
    uint64_t copied = counter("gpu_copied_bytes"), direct = counter("gpu_direct_messages");

    buffer_fill(&pair.out, seed_of(rank, 0));
    for (int batch = 0, slow_ranks = 1; slow_ranks; batch++) {
        CHECK(batch < 500);
        for (int i = 0; i < 20; i++)
            start_and_wait_on_stream(halo);
        slow_ranks = !path_is("staged") && counter("gpu_copied_bytes") == copied &&
                     counter("gpu_direct_messages") == direct;
        CHECK_OK(QMP_sum_int(&slow_ranks));
    }
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    buffer_check(&pair.in, seed_of(previous_rank, 0), pair.in.bytes);
    ring_pair_free(&pair);
}

/* Only the receive is waited for on a stream, and the send's GPU has no wait at all. */
TEST(a_wait_serves_the_messages_of_another_gpu)
{
    struct buffer in = buffer_create(DEVICE_PLAIN, CONTIGUOUS, 96 * KIB);
    CUstream first = test_stream(), second;
    CUcontext before;
    CUdevice device;

    CHECK_CUDA(cuCtxGetCurrent(&before));
    CHECK_CUDA(cuCtxGetDevice(&device));
    use_gpu(!device);
    CHECK_CUDA(cuStreamCreate(&second, CU_STREAM_NON_BLOCKING));
    struct ring_pair pair =
        ring_pair_declare(buffer_create(DEVICE_PLAIN, LONG_STRIDED, 96 * KIB), in);

    CHECK_CUDA(cuCtxSetCurrent(before));
    for (uint64_t round = 0; round < 6; round++) {
        buffer_fill(&pair.out, seed_of(rank, round));
        CHECK_OK(QMP_start_on_stream(pair.receive, first));
        CHECK_OK(QMP_start_on_stream(pair.send, second));
        CHECK_OK(QMP_wait_on_stream(pair.receive, first));
        CHECK_CUDA(cuStreamSynchronize(first));
        CHECK_OK(QMP_wait(pair.send));
        buffer_check(&in, seed_of(previous_rank, round), in.bytes);
    }
    CHECK_CUDA(cuStreamDestroy(second));
    ring_pair_free(&pair);
}

/* Any other call of QMP would launch a kernel for the copies that are waiting. */
static void await_staged_bytes(uint64_t bytes)
{
    for (int sleeps = 0; counter("gpu_staged_bytes") < bytes; sleeps++) {
        CHECK(sleeps < 20000);
        test_sleep(1000);
    }
}

/*
 * The gate stands for another library's collective, which ends only when the neighbour has had the
 * message. That is longer than its window of fragments, so the last is staged only after copies.
 */
TEST(a_send_goes_on_while_its_wait_is_behind_other_work)
{
    if (!needs_queues(8))
        return;
    for (int is_from_host = false; is_from_host <= true; is_from_host++) {
        struct ring_pair pair =
            ring_pair_declare(buffer_create(DEVICE_MANAGED, CONTIGUOUS, 3 * MIB),
                              buffer_create(HEAP, CONTIGUOUS, 3 * MIB));
        struct ring_pair later = declare_on_gpu(CONTIGUOUS, 96);
        uint64_t staged = counter("gpu_staged_bytes");

        buffer_fill(&pair.out, seed_of(rank, 0));
        _Atomic uint32_t *gate = open_gate();

        if (!is_from_host) {
            CHECK_OK(QMP_start_on_stream(pair.send, test_stream()));
            CHECK_OK(QMP_start(pair.receive));
        }
        close_gate(gate);
        exchange_on_stream(&later);
        if (is_from_host) {
            CHECK_OK(QMP_start(pair.send));
            CHECK_OK(QMP_start(pair.receive));
        }
        await_staged_bytes(staged + 3 * MIB);
        *gate = 1;
        CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair.send, pair.receive}, 2));
        CHECK_CUDA(cuStreamSynchronize(test_stream()));
        buffer_check(&pair.in, seed_of(previous_rank, 0), pair.in.bytes);
        ring_pair_free(&pair);
        ring_pair_free(&later);
    }
}

TEST(a_start_on_a_stream_matches_in_the_order_of_the_calls)
{
    struct ring_pair first = declare_on_gpu(CONTIGUOUS, 96 * KIB);
    struct ring_pair second = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 96 * KIB),
                                                buffer_create(POOL, CONTIGUOUS, 96 * KIB));

    buffer_fill(&first.out, seed_of(rank, 1));
    _Atomic uint32_t *gate = close_gate(open_gate());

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

/* Odd ranks learn of a buffer to map, while only a start is queued behind their gate. */
TEST(no_call_synchronizes_unasked_behind_a_queued_start)
{
    if (!needs_queues(8))
        return;
    struct ring_pair pair = declare_on_gpu(CONTIGUOUS, 96 * KIB);

    buffer_fill(&pair.out, seed_of(rank, 0));
    _Atomic uint32_t *gate = close_gate(open_gate());

    CHECK_OK(QMP_start_on_stream(pair.send, test_stream()));
    CHECK_OK(QMP_start(pair.receive));
    if (rank % 2)
        CHECK_OK(QMP_wait(pair.receive));
    *gate = 1;
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair.send, pair.receive}, 2));
    buffer_check(&pair.in, seed_of(previous_rank, 0), pair.in.bytes);
    ring_pair_free(&pair);
}

/* More starts than a queue of the mock driver holds, and memory given back while it waits. */
TEST(starts_may_be_queued_without_waits_and_their_handle_freed)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(DEVICE_POOL, CONTIGUOUS, 960),
                                              buffer_create(DEVICE_POOL, CONTIGUOUS, 960));
    QMP_msghandle_t both = join_pair(&pair);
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
    pair.send = NULL;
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
    _Atomic uint32_t *gate = close_gate(open_gate());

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
