/* Exchanges in CUDA graphs, and inside kernels. */
#include "gpu_support.h"
#include "kernels.h"

static void replay_and_check(CUgraphExec graph, const struct buffer *source,
                             const struct buffer *result, uint64_t round)
{
    buffer_fill(source, seed_of(rank, round));
    CHECK_CUDA(cuGraphLaunch(graph, test_stream()));
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    buffer_check(result, seed_of(previous_rank, round), result->bytes);
}

static void replay_one_kind(enum memory memory, enum shape shape, size_t bytes)
{
    CUfunction copy = load_kernel("copy_words");
    struct ring_pair pair =
        ring_pair_declare(buffer_create(memory, shape, bytes), buffer_create(memory, shape, bytes));
    struct buffer source = buffer_create(DEVICE_PLAIN, shape, bytes),
                  result = buffer_create(DEVICE_PLAIN, shape, bytes);
    uint64_t staged = counter("gpu_staged_bytes");

    CHECK_OK(QMP_bind(pair.receive));
    CHECK_OK(QMP_bind(pair.send));
    begin_capture();
    launch_copy(copy, &pair.out, &source);
    CHECK_OK(QMP_start_on_stream(pair.send, test_stream()));
    CHECK_OK(QMP_start_on_stream(pair.receive, test_stream()));
    CHECK_OK(QMP_wait_on_stream(pair.send, test_stream()));
    CHECK_OK(QMP_wait_on_stream(pair.receive, test_stream()));
    launch_copy(copy, &result, &pair.in);
    CUgraphExec graph = end_capture();

    for (uint64_t round = 0; round < 8; round++)
        replay_and_check(graph, &source, &result, round);
    /* Even the first replay has found its memory mapped. A shorter send may be buffered. */
    CHECK(path_is("staged") || bytes <= 64 * KIB || counter("gpu_staged_bytes") == staged);
    ring_pair_run(&pair, SENDER_FIRST);
    replay_and_check(graph, &source, &result, 9);
    CHECK_CUDA(cuGraphExecDestroy(graph));
    ring_pair_free(&pair);
    buffer_destroy(&source);
    buffer_destroy(&result);
}

TEST(each_replay_of_a_graph_moves_new_data)
{
    static const size_t lengths[] = {96, 48 * KIB, 600 * KIB};

    for (size_t i = 0; i < 3 * COUNT_OF(lengths); i++) {
        test_context("mix %zu", i);
        replay_one_kind(i % 3 == 2 ? HOST_PINNED : DEVICE_PLAIN,
                        i % 3 == 1 ? LONG_STRIDED : CONTIGUOUS, lengths[i / 3]);
    }
}

/* Each replay passes on what the last has received, so one that is lost or doubled shows. */
TEST(replays_mix_with_queued_starts_and_outlive_their_handle)
{
    enum { STEPS = 61 };
    CUfunction copy = load_kernel("copy_words");
    struct ring_pair pair = declare_on_gpu(CONTIGUOUS, 4 * KIB);
    QMP_msghandle_t halo = join_pair(&pair);

    CHECK_OK(QMP_bind(halo));
    begin_capture();
    CHECK_OK(QMP_start_on_stream(halo, test_stream()));
    CUgraphExec start = end_capture();

    begin_capture();
    CHECK_OK(QMP_wait_on_stream(halo, test_stream()));
    CUgraphExec wait = end_capture();

    buffer_fill(&pair.out, seed_of(rank, 0));
    for (int step = 0; step < STEPS; step++) {
        if (step == STEPS / 2)
            QMP_free_msghandle(halo);
        if (step < STEPS / 2 && step % 3 == rank % 3) {
            start_and_wait_on_stream(halo);
        } else {
            CHECK_CUDA(cuGraphLaunch(start, test_stream()));
            CHECK_CUDA(cuGraphLaunch(wait, test_stream()));
        }
        launch_copy(copy, &pair.out, &pair.in);
    }
    CHECK_CUDA(cuGraphExecDestroy(start));
    CHECK_CUDA(cuGraphExecDestroy(wait));
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    buffer_check(&pair.in, seed_of((rank + STEPS * (ranks - 1)) % ranks, 0), pair.in.bytes);
    pair.send = NULL;
    ring_pair_free(&pair);
}

TEST(a_replay_moves_what_is_at_the_address_then_and_a_handle_moves_after_its_graph)
{
    struct ring_pair pair = declare_on_gpu(CONTIGUOUS, 96 * KIB);
    QMP_msghandle_t halo = join_pair(&pair);

    CHECK_OK(QMP_bind(halo));
    for (uint64_t round = 0; round < 4; round += 2) {
        struct buffer *renewed = round ? &pair.in : &pair.out;
        const char *before = renewed->storage;

        begin_capture();
        start_and_wait_on_stream(halo);
        CUgraphExec graph = end_capture();

        replay_and_check(graph, &pair.out, &pair.in, round);
        buffer_destroy(renewed);
        *renewed = buffer_create(DEVICE_PLAIN, CONTIGUOUS, 96 * KIB);
        int moved = renewed->storage != before;

        CHECK_OK(QMP_sum_int(&moved));
        CHECK(!moved || !mock());
        if (!moved)
            replay_and_check(graph, &pair.out, &pair.in, round + 1);
        CHECK_CUDA(cuGraphExecDestroy(graph));
        CHECK_OK(QMP_change_address_multiple(
            halo, (void *[]){buffer_start(&pair.in), buffer_start(&pair.out)}, 2));
    }
    ring_pair_free(&pair);
}

/* No call can tell whether a replay is waiting, so neither the barriers nor a thread may unmap. */
TEST(other_exchanges_go_on_beside_a_graph)
{
    struct ring_pair pair = declare_on_gpu(CONTIGUOUS, 24 * KIB),
                     other = declare_on_gpu(SHORT_STRIDED, 24 * KIB),
                     freed = declare_on_gpu(CONTIGUOUS, 24 * KIB);
    QMP_msghandle_t halo = join_pair(&pair);

    ring_pair_run(&freed, TOGETHER);
    CHECK_OK(QMP_bind(halo));
    begin_capture();
    start_and_wait_on_stream(halo);
    CUgraphExec graph = end_capture();

    for (enum order order = 0; order < ORDERS; order++)
        ring_pair_run(&other, order);
    /* No wait does these copies, and they are more than may be queued. */
    for (int i = 0; i < 80; i++) {
        CHECK_OK(QMP_start_on_stream(other.receive, test_stream()));
        CHECK_OK(QMP_start_on_stream(other.send, test_stream()));
    }
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){other.receive, other.send}, 2));
    buffer_fill(&pair.out, seed_of(rank, 0));
    if (rank == 0)
        CHECK_CUDA(cuGraphLaunch(graph, test_stream()));
    CHECK_OK(QMP_barrier());
    if (rank != 0)
        ring_pair_free(&freed);
    settle();
    if (rank != 0)
        CHECK_CUDA(cuGraphLaunch(graph, test_stream()));
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    buffer_check(&pair.in, seed_of(previous_rank, 0), pair.in.bytes);
    CHECK_CUDA(cuGraphExecDestroy(graph));
    if (rank == 0)
        ring_pair_free(&freed);
    ring_pair_free(&pair);
    ring_pair_free(&other);
}

/* In the default mode, a capture forbids allocations, mappings and queries on all threads. */
TEST(the_programs_own_capture_survives_the_librarys_calls)
{
    struct buffer out = buffer_create(DEVICE_PLAIN, LONG_STRIDED, 96 * KIB),
                  in = buffer_create(DEVICE_PLAIN, CONTIGUOUS, 96 * KIB);

    buffer_fill(&out, seed_of(rank, 0));
    begin_capture();
    CHECK_CUDA(cuMemsetD8Async((uintptr_t)out.storage, 0, 1, test_stream()));
    struct ring_pair pair = ring_pair_declare(out, in);
    QMP_msghandle_t halo = join_pair(&pair);

    QMP_free_memory(QMP_allocate_aligned_memory(40 * MIB, 0, QMP_MEM_DEVICE));
    CHECK_OK(QMP_start(halo));
    CHECK_OK(QMP_wait(halo));
    QMP_free_msghandle(halo);
    settle();
    CHECK_CUDA(cuGraphExecDestroy(end_capture()));
    buffer_check(&in, seed_of(previous_rank, 0), in.bytes);
    pair.send = NULL;
    ring_pair_free(&pair);
}

TEST(what_a_graph_could_not_replay_is_refused)
{
    struct ring_pair pair = declare_on_gpu(CONTIGUOUS, 96);
    QMP_device_part_t part;
    CUstream other;
    CUevent event;

    CHECK_CUDA(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    CHECK_CUDA(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    errors_begin();
    begin_capture();
    CHECK_REFUSED(QMP_start_on_stream(pair.send, test_stream()), QMP_INVALID_ARG, "call QMP_bind");
    CHECK_OK(QMP_bind(pair.send));
    CHECK_OK(QMP_bind(pair.receive));
    CHECK_CUDA(cuEventRecord(event, test_stream()));
    CHECK_CUDA(cuStreamWaitEvent(other, event, 0));
    CHECK_OK(QMP_start_on_stream(pair.send, test_stream()));
    CHECK_REFUSED(QMP_wait_on_stream(pair.send, other), QMP_INVALID_ARG, "on the same stream");
    CHECK_CUDA(cuEventRecord(event, other));
    CHECK_CUDA(cuStreamWaitEvent(test_stream(), event, 0));
    CHECK_OK(QMP_start(pair.receive));
    CHECK_REFUSED(QMP_wait_on_stream(pair.receive, test_stream()), QMP_INVALID_ARG,
                  "for a start that was not");
    CHECK_OK(QMP_wait_on_stream(pair.send, test_stream()));
    CUgraphExec graph = end_capture();

    CHECK_REFUSED(QMP_change_address(pair.send, pair.in.storage), QMP_INVALID_OP, "in a graph");
    CHECK_REFUSED(QMP_get_device_parts(pair.send, &part, 1), QMP_INVALID_OP, "in a graph");
    errors_end();
    CHECK_CUDA(cuGraphLaunch(graph, test_stream()));
    CHECK_OK(QMP_wait(pair.receive));
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    CHECK_CUDA(cuGraphExecDestroy(graph));
    CHECK_CUDA(cuEventDestroy(event));
    CHECK_CUDA(cuStreamDestroy(other));
    ring_pair_free(&pair);
}

/* Rank 0 has a graph and makes no call, so its long sends stand still with their windows open. */
TEST(senders_that_stand_still_do_not_keep_out_other_messages)
{
    enum { LONG = 8 };
    struct ring_pair pairs[LONG], captured = declare_on_gpu(CONTIGUOUS, 96);
    struct ring_pair other =
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 600 * KIB),
                          buffer_create(DEVICE_MANAGED, CONTIGUOUS, 600 * KIB));

    CHECK_OK(QMP_bind(join_pair(&captured)));
    begin_capture();
    start_and_wait_on_stream(captured.send);
    CUgraphExec graph = end_capture();

    for (size_t i = 0; i < LONG; i++) {
        pairs[i] = ring_pair_declare(buffer_create(DEVICE_MANAGED, CONTIGUOUS, 2 * MIB),
                                     buffer_create(DEVICE_MANAGED, CONTIGUOUS, 2 * MIB));
        CHECK_OK(QMP_start(pairs[i].send));
    }
    uint64_t sent = host_bytes_sent();

    buffer_fill(&other.out, seed_of(rank, 0));
    CHECK_OK(QMP_start(other.send));
    test_sleep(rank == 0 ? 0 : 100000);
    for (int sleeps = 0; rank == 0 && host_bytes_sent() < sent + other.out.bytes; sleeps++) {
        CHECK(sleeps < 20000);
        test_sleep(1000);
    }
    for (size_t i = 0; i < LONG; i++)
        CHECK_OK(QMP_start(pairs[i].receive));
    CHECK_OK(QMP_start(other.receive));
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){other.send, other.receive}, 2));
    buffer_check(&other.in, seed_of(previous_rank, 0), other.in.bytes);
    for (size_t i = 0; i < LONG; i++) {
        CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pairs[i].send, pairs[i].receive}, 2));
        ring_pair_free(&pairs[i]);
    }
    CHECK_CUDA(cuGraphExecDestroy(graph));
    ring_pair_free(&captured);
    ring_pair_free(&other);
}

/* ---- Inside kernels ---- */

/* The sender is a round ahead, which takes both slots. */
static void run_kernels(const QMP_device_part_t parts[2], uint32_t rounds)
{
    CUfunction send = load_kernel("send_part"), receive = load_kernel("receive_part");
    CUdeviceptr wrong;
    uint32_t is_wrong = 0;

    CHECK_CUDA(cuMemAlloc(&wrong, sizeof is_wrong));
    device_buffers->copy((void *)(uintptr_t)wrong, &is_wrong, sizeof is_wrong);
    for (uint32_t round = 0; round <= rounds; round++) {
        if (round < rounds)
            launch(send, &(struct part_round){parts[1], round, seed_of(rank, 0)});
        if (round > 0)
            launch(receive,
                   &(struct part_round){parts[0], round - 1, seed_of(previous_rank, 0), wrong});
    }
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    device_buffers->copy(&is_wrong, (void *)(uintptr_t)wrong, sizeof is_wrong);
    CHECK_CUDA(cuMemFree(wrong));
    CHECK(!is_wrong);
}

TEST(kernels_exchange_by_themselves)
{
    enum { ROUNDS = 9 };
    static const size_t lengths[] = {5, 48 * KIB + 3, 300 * KIB};

    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct ring_pair pair = declare_on_gpu(CONTIGUOUS, lengths[i]);
        QMP_msghandle_t halo = join_pair(&pair);
        QMP_device_part_t parts[2];

        test_context("%zu bytes", lengths[i]);
        CHECK_OK(QMP_bind(halo));
        CHECK_OK(QMP_get_device_parts(halo, parts, 2));
        uint64_t copies = counter("gpu_staged_bytes") + counter("gpu_copied_bytes"),
                 direct = counter("gpu_direct_messages"), sent = host_bytes_sent();

        run_kernels(parts, ROUNDS);
        CHECK_EQUAL(counter("gpu_staged_bytes") + counter("gpu_copied_bytes"), copies);
        CHECK((counter("gpu_direct_messages") >= direct + ROUNDS) == (path_is("direct") && i > 0));
        CHECK(!path_is("ipc") || host_bytes_sent() == sent);
        CHECK_OK(QMP_barrier());
        ring_pair_free(&pair);
    }
}

TEST(a_kernel_exchanges_with_the_host_of_its_neighbour)
{
    enum { ROUNDS = 5, BYTES = 24 * KIB };
    enum memory memory = rank % 2 ? POOL : DEVICE_POOL;
    struct ring_pair pair = ring_pair_declare(buffer_create(memory, CONTIGUOUS, BYTES),
                                              buffer_create(memory, CONTIGUOUS, BYTES));
    QMP_msghandle_t halo = join_pair(&pair);
    QMP_device_part_t parts[2];

    CHECK_OK(QMP_bind(halo));
    CHECK_OK(QMP_get_device_parts(halo, parts, 2));
    if (memory == DEVICE_POOL)
        run_kernels(parts, ROUNDS);
    for (uint32_t round = 0; memory == POOL && round < ROUNDS; round++) {
        struct part_round out = {parts[1], round, seed_of(rank, 0)},
                          in = {parts[0], round, seed_of(previous_rank, 0)};
        char *sent = QMP_device_send_buffer(&parts[1], round);

        for (size_t i = 0; i < BYTES; i++)
            sent[i] = part_byte(&out, i);
        QMP_device_ready(&parts[1], round, BYTES);
        const char *received = QMP_device_wait(&parts[0], round);

        for (size_t i = 0; i < BYTES; i++)
            CHECK(received[i] == part_byte(&in, i));
        QMP_device_release(&parts[0], round, BYTES);
    }
    ring_pair_free(&pair);
}
