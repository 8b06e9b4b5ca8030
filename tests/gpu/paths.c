/* Which way device memory goes, by the counters; and what happens to its mappings. */
#include "gpu_support.h"

struct counts {
    uint64_t direct, copied, staged, fragments, launches, mappings, registrations, allocations,
        flushes;
};

static struct counts counts_since(struct counts start)
{
    return (struct counts){
        counter("gpu_direct_messages") - start.direct,
        counter("gpu_copied_bytes") - start.copied,
        counter("gpu_staged_bytes") - start.staged,
        counter("gpu_staged_pieces") - start.fragments,
        counter("gpu_launches") - start.launches,
        counter("gpu_mappings") - start.mappings,
        counter("registrations") - start.registrations,
        counter("allocations") - start.allocations,
        counter("gpu_flushes") - start.flushes,
    };
}

static struct counts counts_now(void)
{
    return counts_since((struct counts){0});
}

static struct ring_pair declare(enum memory from, enum shape out, enum memory to, enum shape in,
                                size_t bytes)
{
    return ring_pair_declare(buffer_create(from, out, bytes), buffer_create(to, in, bytes));
}

static struct counts run_in_every_order(struct ring_pair *pair)
{
    struct counts start = counts_now();

    for (enum order order = 0; order < ORDERS; order++)
        ring_pair_run(pair, order);
    return counts_since(start);
}

TEST(device_memory_takes_the_expected_path_and_only_the_first_exchange_prepares_it)
{
    size_t bytes = 96 * KIB;
    struct ring_pair early = declare(POOL, CONTIGUOUS, POOL, CONTIGUOUS, 256);

    /*
     * Frames that come before their matching requests need room too, which this provides for sure.
     */
    ring_pair_run(&early, SENDER_FIRST);
    ring_pair_free(&early);
    for (unsigned mix = 0; mix < 4; mix++) {
        enum memory memory = mix % 2 ? DEVICE_POOL : DEVICE_PLAIN;
        enum shape shape = mix / 2 ? SHORT_STRIDED : CONTIGUOUS;
        struct ring_pair pair = declare(memory, shape, memory, shape, bytes);

        test_context("mix %u", mix);
        run_in_every_order(&pair);
        struct counts cost = run_in_every_order(&pair);

        CHECK_EQUAL(cost.direct, path_is("direct") ? 2 * ORDERS : 0);
        CHECK_EQUAL(cost.copied, path_is("ipc") ? ORDERS * bytes : 0);
        CHECK_EQUAL(cost.staged, path_is("staged") ? bytes * 2 * ORDERS : 0);
        CHECK(shape == CONTIGUOUS
                  ? !cost.launches
                  : cost.launches >= ORDERS && cost.launches <= (uint64_t)2 * ORDERS);
        CHECK_EQUAL(cost.mappings + cost.registrations + cost.allocations, 0);
        CHECK(!mock() || cost.flushes == (path_is("direct") && transport_is("verbs") ? ORDERS : 0));
        ring_pair_free(&pair);
    }
}

/* UCX packs blocks of this length. */
TEST(an_adapter_moves_device_memory_to_and_from_long_blocks_on_a_host)
{
    for (int is_from_device = false; is_from_device <= true; is_from_device++) {
        struct ring_pair pair =
            is_from_device ? declare(DEVICE_POOL, CONTIGUOUS, POOL, LONG_REVERSED, 96 * KIB)
                           : declare(POOL, LONG_REVERSED, DEVICE_POOL, CONTIGUOUS, 96 * KIB);
        struct counts cost = run_in_every_order(&pair);

        if (path_is("direct") && transport_is("verbs"))
            CHECK(cost.direct == ORDERS && cost.staged == 0);
        ring_pair_free(&pair);
    }
}

TEST(every_kind_of_memory_meets_every_other)
{
    static const enum memory kinds[] = {POOL,         HEAP,           HOST_PINNED,   DEVICE_PLAIN,
                                        DEVICE_ASYNC, DEVICE_VIRTUAL, DEVICE_MANAGED};
    static const enum shape shapes[] = {CONTIGUOUS, CONTIGUOUS, LONG_REVERSED, CONTIGUOUS,
                                        MANY_INDEXED};
    size_t turn = 0;

    for (size_t from = 0; from < COUNT_OF(kinds); from++) {
        for (size_t to = 0; to < COUNT_OF(kinds); to++, turn++) {
            struct ring_pair pair = declare(kinds[from], shapes[turn % 5], kinds[to],
                                            shapes[turn / 2 % 5], turn % 4 ? 72 * KIB : 96);

            test_context("from %zu to %zu", from, to);
            struct counts cost = run_in_every_order(&pair);

            CHECK(from >= 3 || to >= 3 ||
                  cost.staged + cost.copied + cost.direct + cost.launches == 0);
            ring_pair_free(&pair);
        }
    }
}

TEST(managed_memory_is_staged_in_fragments)
{
    struct ring_pair pair = declare(DEVICE_MANAGED, CONTIGUOUS, HEAP, CONTIGUOUS, 2 * MIB);
    struct counts cost = run_in_every_order(&pair);

    CHECK_EQUAL(cost.staged, 2 * MIB * ORDERS);
    CHECK_EQUAL(cost.fragments, 4 * ORDERS);
    ring_pair_free(&pair);
    pair = declare(DEVICE_MANAGED, CONTIGUOUS, DEVICE_PLAIN, CONTIGUOUS, MIB + 8);
    run_in_every_order(&pair);
    ring_pair_free(&pair);
}

TEST(messages_to_oneself_stay_on_the_device)
{
    int next = next_rank, previous = previous_rank;

    next_rank = previous_rank = rank;
    for (enum memory memory = DEVICE_POOL; memory <= DEVICE_MANAGED; memory++) {
        size_t bytes = memory % 2 ? 96 : 96 * KIB;
        struct ring_pair pair = declare(memory, CONTIGUOUS, DEVICE_PLAIN, SHORT_REVERSED, bytes);
        struct counts start = counts_now();

        ring_pair_run(&pair, RECEIVER_FIRST);
        CHECK_EQUAL(counts_since(start).copied, bytes);
        CHECK_EQUAL(counts_since(start).staged + counts_since(start).mappings, 0);
        ring_pair_free(&pair);
    }
    next_rank = next;
    previous_rank = previous;
}

TEST(the_faces_of_a_multiple_are_packed_in_one_launch)
{
    enum { FACES = SHAPES - 1 };
    struct ring_pair pairs[FACES];
    QMP_msghandle_t parts[2 * FACES];

    for (size_t i = 0; i < FACES; i++) {
        pairs[i] = declare(DEVICE_PLAIN, (enum shape)(1 + i), DEVICE_POOL, (enum shape)(FACES - i),
                           3 * KIB * (8 + 4 * i));
        buffer_fill(&pairs[i].out, seed_of(rank, i));
        parts[2 * i] = pairs[i].send;
        parts[2 * i + 1] = pairs[i].receive;
        pairs[i].send = pairs[i].receive = NULL;
    }
    QMP_msghandle_t all = QMP_declare_multiple(parts, 2 * FACES);
    struct counts start = counts_now();

    /* The first rank has nothing to unpack yet. */
    if (rank == 0)
        CHECK_OK(QMP_start(all));
    CHECK(rank != 0 || path_is("staged") || counts_since(start).launches == 1);
    CHECK_OK(QMP_barrier());
    if (rank != 0)
        CHECK_OK(QMP_start(all));
    CHECK_OK(QMP_wait(all));
    QMP_free_msghandle(all);
    for (size_t i = 0; i < FACES; i++) {
        buffer_check(&pairs[i].in, seed_of(previous_rank, i), pairs[i].in.bytes);
        ring_pair_free(&pairs[i]);
    }
}

TEST(a_buffer_that_is_allocated_again_at_its_address_is_a_new_one)
{
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS, DEVICE_PLAIN, CONTIGUOUS, 96 * KIB);
    struct counts start = counts_now();

    for (int round = 0; round < 4; round++) {
        struct buffer *buffer = round % 2 ? &pair.in : &pair.out;
        char *before = buffer->storage;

        ring_pair_run(&pair, TOGETHER);
        CHECK_OK(QMP_barrier());
        buffer_destroy(buffer);
        *buffer = buffer_create(DEVICE_PLAIN, CONTIGUOUS, 96 * KIB);
        CHECK(buffer->storage == before || !mock());
        if (buffer->storage != before)
            CHECK_OK(
                QMP_change_address(round % 2 ? pair.receive : pair.send, buffer_start(buffer)));
    }
    ring_pair_run(&pair, TOGETHER);
    CHECK(path_is("staged") || counts_since(start).staged == 0);
    ring_pair_free(&pair);
}

/* A block goes back only after its peers have unmapped it. */
static void await_deferred_frees(uint64_t mappings, uint64_t device_bytes)
{
    double start = QMP_time();

    for (int waiting = 1; waiting;) {
        waiting = mock() && (mock()->mappings > mappings || mock()->device_bytes > device_bytes);
        CHECK_OK(QMP_sum_int(&waiting));
        CHECK(QMP_time() < start + 30);
    }
}

static void send_from(void *address, struct ring_pair *pair)
{
    CHECK_OK(QMP_change_address(pair->send, address));
    CHECK_OK(QMP_start(pair->receive));
    CHECK_OK(QMP_start(pair->send));
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair->send, pair->receive}, 2));
}

/* The library keeps a little memory on each GPU that it has used. */
static void warm_up(void)
{
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS, DEVICE_PLAIN, CONTIGUOUS, 96);

    ring_pair_run(&pair, TOGETHER);
    ring_pair_free(&pair);
    settle();
}

TEST(a_mapping_ends_with_its_send_and_a_large_block_goes_back_to_the_driver)
{
    warm_up();
    uint64_t mappings = mock() ? mock()->mappings : 0, bytes = mock() ? mock()->device_bytes : 0;

    for (int round = 0; round < 8; round++) {
        QMP_mem_t *large = QMP_allocate_aligned_memory(40 * MIB, 0, QMP_MEM_DEVICE);
        struct ring_pair pair =
            declare(DEVICE_PLAIN, CONTIGUOUS, DEVICE_PLAIN, CONTIGUOUS, 96 * KIB);
        struct counts start = counts_now();

        for (int i = 0; i < 2; i++)
            send_from(round % 2 ? buffer_start(&pair.out) : QMP_get_memory_pointer(large), &pair);
        CHECK((counts_since(start).mappings > 0) == path_is("ipc"));
        ring_pair_free(&pair);
        QMP_free_memory(large);
        await_deferred_frees(mappings, bytes);
    }
}

TEST(memory_that_is_freed_while_a_stream_waits_is_used_again)
{
    warm_up();
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS, DEVICE_PLAIN, CONTIGUOUS, 96 * KIB);
    uint64_t bytes = mock() ? mock()->device_bytes : 0;
    QMP_mem_t *large = QMP_allocate_aligned_memory(40 * MIB, 0, QMP_MEM_DEVICE);
    void *first = QMP_get_memory_pointer(large);

    start_and_wait_on_stream(pair.receive);
    for (int round = 0; round < 10; round++) {
        QMP_free_memory(large);
        large = QMP_allocate_aligned_memory(40 * MIB, 0, QMP_MEM_DEVICE);
        CHECK(QMP_get_memory_pointer(large) == first);
    }
    QMP_free_memory(large);
    CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_start(pair.send));
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair.send, pair.receive}, 2));
    await_deferred_frees(UINT64_MAX, bytes);
    ring_pair_free(&pair);
}

/* All receives are matched at once, and want more than the staging memory in both directions. */
TEST(more_is_staged_at_once_than_the_staging_memory_holds)
{
    enum { PAIRS = 12 };
    struct ring_pair pairs[PAIRS];

    warm_up();
    uint64_t pinned = counter("gpu_pinned_bytes");

    for (size_t i = 0; i < PAIRS; i++) {
        pairs[i] = declare(DEVICE_MANAGED, CONTIGUOUS, DEVICE_MANAGED, CONTIGUOUS,
                           i < PAIRS - 2 ? 2 * MIB + 96 : 96);
        buffer_fill(&pairs[i].out, seed_of(rank, i));
        CHECK_OK(QMP_start(pairs[i].send));
    }
    CHECK_OK(QMP_barrier());
    for (size_t i = 0; i < PAIRS; i++)
        CHECK_OK(QMP_start(pairs[i].receive));
    for (size_t i = PAIRS; i--;) {
        CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pairs[i].receive, pairs[i].send}, 2));
        buffer_check(&pairs[i].in, seed_of(previous_rank, i), pairs[i].in.bytes);
    }
    CHECK_EQUAL(counter("gpu_pinned_bytes"), pinned);
    for (size_t i = 0; i < PAIRS; i++)
        ring_pair_free(&pairs[i]);
}

TEST(a_rank_may_use_several_gpus_and_keeps_its_current_one)
{
    CUcontext before, after;

    test_stream();
    CHECK_CUDA(cuCtxGetCurrent(&before));
    use_gpu(0);
    struct buffer out = buffer_create(DEVICE_POOL, LONG_STRIDED, 96 * KIB);

    use_gpu(1);
    struct buffer in = buffer_create(DEVICE_POOL, FEW_INDEXED, 96 * KIB);

    CHECK_CUDA(cuCtxSetCurrent(before));
    struct ring_pair pair = ring_pair_declare(out, in);

    run_in_every_order(&pair);
    ring_pair_free(&pair);
    CHECK_CUDA(cuCtxGetCurrent(&after));
    CHECK(after == before);
}

TEST(a_buffer_that_is_only_partly_on_a_gpu_is_refused)
{
    struct ring_pair pair = declare(DEVICE_PLAIN, CONTIGUOUS, HEAP, CONTIGUOUS, 96);
    void *bases[] = {pair.out.storage, pair.in.storage, pair.out.storage};

    errors_begin();
    for (size_t first = 0; first < 2; first++) {
        QMP_msgmem_t both = QMP_declare_strided_array_msgmem(bases + first, (size_t[]){8, 16},
                                                             (int[]){1, 1}, (ptrdiff_t[]){0, 0}, 2);

        CHECK_GIVES(QMP_declare_send_to(both, next_rank, 0), NULL, QMP_BAD_MEMORY,
                    "partly on a GPU");
        QMP_free_msgmem(both);
    }
    struct buffer mapped = buffer_create(DEVICE_VIRTUAL, CONTIGUOUS, 96);
    QMP_msgmem_t beyond = QMP_declare_msgmem(mapped.storage, 3 * MIB);

    if (mock())
        CHECK_GIVES(QMP_declare_send_to(beyond, next_rank, 0), NULL, QMP_BAD_MEMORY,
                    "past the end");
    QMP_free_msgmem(beyond);
    buffer_destroy(&mapped);
    CHECK_GIVES(QMP_allocate_aligned_memory((size_t)1 << 44, 0, QMP_MEM_DEVICE), NULL,
                QMP_NOMEM_ERR, "out of memory");
    errors_end();
    ring_pair_free(&pair);
}
