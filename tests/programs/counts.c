/*
 * What an exchange between two ranks costs, in events and not in time. The library's own count of
 * allocations is held against one that the linker takes for us.
 */
#include "buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FACES = 8, ROUNDS = 40, ONE_WAY_MAX = 32 };

static uint64_t real_allocations;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
#define COUNTED(name, parameters, arguments) \
    void *__real_##name parameters;          \
    void *__wrap_##name parameters;          \
    void *__wrap_##name parameters           \
    {                                        \
        real_allocations++;                  \
        return __real_##name arguments;      \
    }
COUNTED(malloc, (size_t bytes), (bytes))
COUNTED(calloc, (size_t count, size_t bytes), (count, bytes))
COUNTED(reallocarray, (void *old, size_t count, size_t bytes), (old, count, bytes))
COUNTED(aligned_alloc, (size_t unit, size_t bytes), (unit, bytes))
COUNTED(mmap, (void *at, size_t bytes, int use, int flags, int file, off_t offset),
        (at, bytes, use, flags, file, offset))
// NOLINTEND(bugprone-reserved-identifier)

struct counts {
    uint64_t allocations, real_allocations, registrations, copied, direct, requests, doorbells,
        keys;
};

static struct counts counts_since(struct counts start)
{
    return (struct counts){
        counter("allocations") - start.allocations,
        real_allocations - start.real_allocations,
        counter("registrations") - start.registrations,
        counter("eager_bytes") + counter("chunked_bytes") + counter("absorbed_bytes") -
            start.copied,
        counter("mapped_bytes") + counter("written_bytes") + counter("read_bytes") - start.direct,
        counter("work_requests") - start.requests,
        counter("doorbells") - start.doorbells,
        counter("unpacked_keys") - start.keys,
    };
}

static struct counts counts_now(void)
{
    return counts_since((struct counts){0});
}

static bool has_rdma(void)
{
    return transport_is("verbs") || transport_is("ucx");
}

static uint64_t both_ranks(uint64_t own)
{
    double sum = (double)own;

    CHECK_OK(QMP_sum_double(&sum));
    return (uint64_t)sum;
}

/* `memory` holds the receives' faces, and then the sends'. */
static QMP_msghandle_t declare_faces(char *memory, size_t bytes)
{
    QMP_msghandle_t parts[2 * FACES];

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        QMP_msgmem_t msgmem = QMP_declare_msgmem(memory + i * bytes, bytes);

        parts[i] =
            (i < FACES ? QMP_declare_receive_from : QMP_declare_send_to)(msgmem, next_rank, 0);
        QMP_free_msgmem(msgmem);
    }
    return QMP_declare_multiple(parts, 2 * FACES);
}

/* Checks the data without the help of anything that allocates. */
static void exchange(QMP_msghandle_t faces, char *memory, size_t bytes, int round)
{
    char *out = memory + FACES * bytes;

    memset(out, 2 * round + rank, FACES * bytes);
    /* Now and then one rank is late, and is in a waiting call when the other's faces arrive. */
    for (double end = QMP_time() + (round % 8 == rank ? 0.002 : 0); QMP_time() < end;)
        QMP_is_complete(faces);
    CHECK_OK(QMP_start(faces));
    CHECK_OK(QMP_wait(faces));
    memset(out, 2 * round + next_rank, FACES * bytes);
    CHECK(memcmp(memory, out, FACES * bytes) == 0);
}

/* Messages that come before their receives need room too, which the warm-up provides for sure. */
static void warm_up(void)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 4 * KIB),
                                              buffer_create(POOL, CONTIGUOUS, 4 * KIB));

    CHECK_EQUAL(ranks, 2);
    ring_pair_run(&pair, SENDER_FIRST);
    ring_pair_free(&pair);
}

static struct counts repeat_exchange(enum memory kind, size_t bytes)
{
    QMP_mem_t *pool = QMP_allocate_memory(bytes * 2 * FACES);
    char *heap = test_allocate(bytes * 2 * FACES);
    char *memory = kind == POOL ? QMP_get_memory_pointer(pool) : heap;
    QMP_msghandle_t faces = declare_faces(memory, bytes);

    test_context("%zu bytes, memory %d", bytes, kind);
    warm_up();
    exchange(faces, memory, bytes, 0);
    exchange(faces, memory, bytes, 0); /* by now private memory is registered */
    struct counts start = counts_now();

    for (int round = 1; round <= ROUNDS; round++)
        exchange(faces, memory, bytes, round);
    struct counts cost = counts_since(start);

    QMP_free_msghandle(faces);
    QMP_free_memory(pool);
    free(heap);
    return cost;
}

TEST(the_counters_do_count)
{
    struct counts start = counts_now();
    struct ring_pair pair = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 100 * KIB),
                                              buffer_create(POOL, CONTIGUOUS, 100 * KIB));

    CHECK_EQUAL(counts_since(start).registrations, has_rdma());
    ring_pair_run(&pair, TOGETHER);
    CHECK_EQUAL(counts_since(start).keys, transport_is("ucx"));
    ring_pair_free(&pair);
    start = counts_now();
    QMP_free_memory(QMP_allocate_memory(40 * MIB));
    CHECK(counts_since(start).allocations > 0);
    CHECK_EQUAL(counts_since(start).real_allocations, counts_since(start).allocations);
}

TEST(a_repeated_exchange_neither_allocates_nor_registers)
{
    static const size_t lengths[] = {8, 4 * KIB, 48 * KIB, 65 * KIB};

    for (size_t i = 0; i < COUNT_OF(lengths) * MEMORIES; i++) {
        struct counts cost = repeat_exchange(i % MEMORIES, lengths[i / MEMORIES]);

        CHECK_EQUAL(cost.allocations, 0);
        CHECK_EQUAL(cost.real_allocations, 0);
        CHECK_EQUAL(cost.registrations, 0);
        CHECK_EQUAL(cost.keys, 0);
    }
}

/* On shm, "direct" is the one memcpy from or to the peer's pool. TCP has only packets. */
TEST(a_large_contiguous_message_is_not_copied)
{
    for (unsigned mix = 0; mix < (transport_is("shm") ? 2U : 4U); mix++) {
        size_t bytes = mix % 2 ? 48 * KIB : 65 * KIB;
        struct counts cost = repeat_exchange(mix / 2, bytes);

        CHECK_EQUAL(transport_is("tcp") ? cost.direct : cost.copied, 0);
        CHECK_EQUAL(both_ranks(cost.direct + cost.copied), bytes * 2 * FACES * ROUNDS);
    }
}

/* Chroma's faces are like this. Between hosts, they are registered instead. */
TEST(a_private_face_of_32_kib_needs_no_rendezvous_within_a_host)
{
    if (!transport_is("shm"))
        return;
    uint64_t eager_bytes = counter("eager_bytes"), chunked_bytes = counter("chunked_bytes");

    repeat_exchange(HEAP, 32 * KIB);
    CHECK(counter("eager_bytes") - eager_bytes >= 32 * KIB * FACES * ROUNDS);
    CHECK_EQUAL(counter("chunked_bytes"), chunked_bytes);
}

TEST(declaring_every_time_from_the_pool_does_not_register)
{
    static const size_t lengths[] = {256, 32 * KIB, 200 * KIB};

    warm_up();
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct counts start = {0};

        test_context("%zu bytes", lengths[i]);
        for (int round = 0; round <= ROUNDS / 4; round++) {
            QMP_mem_t *memory = QMP_allocate_memory(lengths[i] * 2 * FACES);
            QMP_msghandle_t faces = declare_faces(QMP_get_memory_pointer(memory), lengths[i]);

            exchange(faces, QMP_get_memory_pointer(memory), lengths[i], round);
            QMP_free_msghandle(faces);
            QMP_free_memory(memory);
            if (round == 0)
                start = counts_now();
        }
        CHECK_EQUAL(counts_since(start).registrations, 0);
        CHECK_EQUAL(counts_since(start).real_allocations, 0);
    }
}

TEST(long_blocks_move_directly_and_short_ones_are_packed_for_an_adapter)
{
    static const enum shape shapes[] = {CONTIGUOUS, LONG_STRIDED, LONG_REVERSED, SHORT_STRIDED};
    size_t bytes = 72 * KIB;

    for (unsigned mix = 1; mix < 16 * ORDERS; mix += mix % 16 == 15 ? 2 : 1) {
        enum shape from = shapes[mix % 4], to = shapes[mix / 4 % 4];
        bool is_short = from == SHORT_STRIDED || to == SHORT_STRIDED;
        bool is_packed = !transport_is("shm") && (is_short || !transport_is("verbs"));
        struct ring_pair pair =
            ring_pair_declare(buffer_create(POOL, from, bytes), buffer_create(POOL, to, bytes));
        struct counts start = counts_now();

        test_context("mix %u", mix);
        ring_pair_run(&pair, mix / 16);
        CHECK_EQUAL(both_ranks(counts_since(start).direct), is_packed ? 0 : 2 * bytes);
        ring_pair_free(&pair);
    }
}

/* From rank 0 to rank 1. */
static QMP_msghandle_t declare_one_way(struct buffer faces[], int count, size_t bytes)
{
    QMP_msghandle_t parts[ONE_WAY_MAX];

    for (int i = 0; i < count; i++) {
        faces[i] = buffer_create(POOL, CONTIGUOUS, bytes);
        parts[i] =
            (rank ? QMP_declare_receive_from : QMP_declare_send_to)(faces[i].msgmem, next_rank, 0);
    }
    return QMP_declare_multiple(parts, count);
}

static void free_one_way(QMP_msghandle_t all, struct buffer faces[], int count)
{
    QMP_free_msghandle(all);
    for (int i = 0; i < count; i++)
        buffer_destroy(&faces[i]);
}

/* A few of them may go eagerly while the CTS is on its way, but no more than 64 KiB. */
TEST(a_repeated_halo_that_fits_packets_is_not_all_copied_for_an_adapter)
{
    enum { MANY = ONE_WAY_MAX, BYTES = 8 * KIB };
    struct buffer faces[MANY];
    QMP_msghandle_t all = declare_one_way(faces, MANY, BYTES);
    struct counts start;

    for (int round = 0; round < 3; round++) {
        start = counts_now();
        CHECK_OK(QMP_start(all));
        CHECK_OK(QMP_wait(all));
    }
    uint64_t copied = both_ranks(counts_since(start).copied);

    CHECK(!transport_is("verbs") || copied <= 64 * KIB);
    free_one_way(all, faces, MANY);
}

TEST(an_adapter_reads_the_eager_sends_of_an_exchange_where_they_are)
{
    for (enum memory memory = POOL; memory < MEMORIES; memory++) {
        uint64_t uncopied = counter("zero_copy_eager_bytes");

        repeat_exchange(memory, 2 * KIB - 8);
        uncopied = counter("zero_copy_eager_bytes") - uncopied;
        CHECK_EQUAL(uncopied > 0, memory == POOL && transport_is("verbs"));
    }
}

/* A few rounds of this leave the connection with all its credits and an empty send queue. */
static void settle_connection(void)
{
    for (int round = 0; round < 3; round++) {
        CHECK_OK(QMP_barrier());
        usleep(20000);
    }
    CHECK_OK(QMP_barrier());
}

TEST(short_faces_share_a_packet_and_longer_ones_go_as_they_are_copied)
{
    static const struct {
        size_t bytes;
        uint64_t requests;
    } faces[] = {{8, 1}, {232, 1}, {8 * KIB, FACES}};
    static char memory[8 * KIB * 2 * FACES];

    for (size_t i = 0; i < COUNT_OF(faces); i++) {
        QMP_msghandle_t all = declare_faces(memory, faces[i].bytes);

        test_context("%zu bytes", faces[i].bytes);
        settle_connection();
        struct counts start = counts_now();

        CHECK_OK(QMP_start(all));
        CHECK_EQUAL(counts_since(start).requests, transport_is("verbs") ? faces[i].requests : 0);
        CHECK_EQUAL(counts_since(start).doorbells, counts_since(start).requests);
        CHECK_OK(QMP_wait(all));
        QMP_free_msghandle(all);
    }
}

TEST(a_small_message_takes_one_work_request)
{
    struct buffer buffer = buffer_create(HEAP, CONTIGUOUS, 8);
    QMP_msghandle_t handle =
        (rank ? QMP_declare_receive_from : QMP_declare_send_to)(buffer.msgmem, next_rank, 0);

    settle_connection();
    struct counts start = counts_now();

    CHECK_OK(QMP_start(handle));
    CHECK_OK(QMP_wait(handle));
    CHECK_EQUAL(both_ranks(counts_since(start).requests), transport_is("verbs"));
    QMP_free_msghandle(handle);
    buffer_destroy(&buffer);
}

/* The cost of this rank's start. The sender comes late, and so finds every CTS there. */
static struct counts receive_first(QMP_msghandle_t all)
{
    settle_connection();
    if (rank == 0)
        CHECK_OK(QMP_barrier());
    struct counts start = counts_now();

    CHECK_OK(QMP_start(all));
    struct counts cost = counts_since(start);

    if (rank == 1)
        CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_wait(all));
    return cost;
}

/* The first put has a doorbell of its own. On InfiniBand, each has a further request at its end. */
TEST(a_multiple_of_large_faces_rings_two_doorbells)
{
    struct buffer faces[FACES];
    QMP_msghandle_t all = declare_one_way(faces, FACES, 256 * KIB);
    struct counts cost = receive_first(all);

    if (rank == 0 && transport_is("verbs"))
        CHECK(cost.doorbells == 2 && cost.requests >= FACES && cost.requests <= 2UL * FACES);
    free_one_way(all, faces, FACES);
}

/* Over verbs only a CTS is sent, over TCP an RTS too, and else only that. */
TEST(a_multiple_that_repeats_is_announced_by_one_request_until_it_moves)
{
    struct buffer faces[ONE_WAY_MAX];
    size_t bytes = transport_is("shm") ? 3 * KIB : 96 * KIB; /* so that no timing picks the side */
    QMP_msghandle_t all = declare_one_way(faces, ONE_WAY_MAX, bytes);
    bool announces = rank ? transport_is("verbs") || transport_is("tcp") : !transport_is("verbs");
    void *bases[ONE_WAY_MAX];

    for (int round = 0; round < 8; round++) {
        uint64_t channels = counter("channels");
        int age = round % 4;

        test_context("round %d", round);
        for (int i = 0; i < ONE_WAY_MAX; i++) {
            const struct buffer *face = &faces[(i + round / 4 * rank) % ONE_WAY_MAX];

            bases[i] = face->storage + face->blocks->offset;
            buffer_fill(face, seed_of(rank, (uint64_t)round * ONE_WAY_MAX + (uint64_t)i));
        }
        if (age == 0)
            CHECK_OK(QMP_change_address_multiple(all, bases, ONE_WAY_MAX));
        uint64_t requests = receive_first(all).requests;

        for (int i = 0; i < ONE_WAY_MAX; i++)
            buffer_check(&faces[(i + round / 4 * rank) % ONE_WAY_MAX],
                         seed_of(0, (uint64_t)round * ONE_WAY_MAX + (uint64_t)i), bytes);
        channels = counter("channels") - channels;
        CHECK_EQUAL(channels, age == 1 && announces ? ONE_WAY_MAX : 0);
        if (rank == 1 && transport_is("verbs"))
            CHECK_EQUAL(requests == 1, age > 1);
    }
    free_one_way(all, faces, ONE_WAY_MAX);
}

/* The least of several tries, since a try may also carry a probe or a ping. */
TEST(a_large_message_takes_at_most_four_work_requests)
{
    struct buffer buffer = buffer_create(POOL, CONTIGUOUS, 100 * KIB);
    QMP_msghandle_t handle =
        (rank ? QMP_declare_receive_from : QMP_declare_send_to)(buffer.msgmem, next_rank, 0);

    for (int late = 0; late <= 2; late++) {
        uint64_t fewest = UINT64_MAX;

        for (int try = 0; try < 4; try++) {
            settle_connection();
            struct counts start = counts_now();

            usleep(rank == late ? 30000 : 5000);
            CHECK_OK(QMP_start(handle));
            CHECK_OK(QMP_wait(handle));
            uint64_t requests = both_ranks(counts_since(start).requests);

            fewest = requests < fewest ? requests : fewest;
        }
        test_context("rank %d late", late);
        CHECK(transport_is("verbs") ? fewest >= 2 && fewest <= 4 : fewest == 0);
    }
    QMP_free_msghandle(handle);
    buffer_destroy(&buffer);
}
