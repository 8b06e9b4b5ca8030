/*
 * What an exchange between two ranks costs, in events and not in time. The library's own count of
 * allocations is held against one that the linker takes for us.
 */
#include "buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FACES = 8, ROUNDS = 40 };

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
    size_t bytes = 72 * KIB;

    for (unsigned mix = 0; mix < 4 * ORDERS; mix++) {
        enum shape shape = mix % 2 ? LONG_REVERSED : SHORT_STRIDED;
        bool is_packed = !transport_is("shm") && (shape == SHORT_STRIDED || !transport_is("verbs"));
        bool sender_is_strided = mix / 2 % 2;
        struct ring_pair pair =
            ring_pair_declare(buffer_create(POOL, sender_is_strided ? shape : CONTIGUOUS, bytes),
                              buffer_create(POOL, sender_is_strided ? CONTIGUOUS : shape, bytes));
        struct counts start = counts_now();

        test_context("mix %u", mix);
        ring_pair_run(&pair, mix / 4);
        CHECK_EQUAL(both_ranks(counts_since(start).direct), is_packed ? 0 : 2 * bytes);
        ring_pair_free(&pair);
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

TEST(a_multiple_rings_one_doorbell)
{
    static const struct {
        size_t bytes;
        uint64_t requests;
    } faces[] = {{8, 1}, {256, 1}, {8 * KIB, FACES}};
    static char memory[8 * KIB * 2 * FACES];

    for (size_t i = 0; i < COUNT_OF(faces); i++) {
        QMP_msghandle_t all = declare_faces(memory, faces[i].bytes);

        test_context("%zu bytes", faces[i].bytes);
        settle_connection();
        struct counts start = counts_now();

        CHECK_OK(QMP_start(all));
        CHECK_EQUAL(counts_since(start).doorbells, transport_is("verbs"));
        CHECK_EQUAL(counts_since(start).requests, transport_is("verbs") ? faces[i].requests : 0);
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

/* The sender comes late, and so finds every CTS there. */
TEST(a_multiple_of_large_faces_rings_one_doorbell)
{
    struct buffer faces[FACES];
    QMP_msghandle_t parts[FACES];

    for (size_t i = 0; i < FACES; i++) {
        faces[i] = buffer_create(POOL, CONTIGUOUS, 48 * KIB);
        parts[i] =
            (rank ? QMP_declare_receive_from : QMP_declare_send_to)(faces[i].msgmem, next_rank, 0);
    }
    QMP_msghandle_t all = QMP_declare_multiple(parts, FACES);

    settle_connection();
    if (rank == 0)
        CHECK_OK(QMP_barrier());
    struct counts start = counts_now();

    CHECK_OK(QMP_start(all));
    struct counts cost = counts_since(start);

    if (rank == 1)
        CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_wait(all));
    CHECK_EQUAL(cost.doorbells, transport_is("verbs"));
    CHECK_EQUAL(cost.requests, !transport_is("verbs") ? 0 : rank ? 1 : FACES);
    QMP_free_msghandle(all);
    for (size_t i = 0; i < FACES; i++)
        buffer_destroy(&faces[i]);
}

/* The least of several tries, since a try may also carry a probe of the connection. */
TEST(a_large_message_takes_at_most_three_work_requests)
{
    struct buffer buffer = buffer_create(POOL, CONTIGUOUS, 100 * KIB);
    QMP_msghandle_t handle =
        (rank ? QMP_declare_receive_from : QMP_declare_send_to)(buffer.msgmem, next_rank, 0);

    for (int late = 0; late <= 2; late++) {
        uint64_t fewest = UINT64_MAX;

        for (int try = 0; try < 3; try++) {
            settle_connection();
            struct counts start = counts_now();

            usleep(rank == late ? 30000 : 5000);
            CHECK_OK(QMP_start(handle));
            CHECK_OK(QMP_wait(handle));
            uint64_t requests = both_ranks(counts_since(start).requests);

            fewest = requests < fewest ? requests : fewest;
        }
        test_context("rank %d late", late);
        CHECK(transport_is("verbs") ? fewest >= 2 && fewest <= 3 : fewest == 0);
    }
    QMP_free_msghandle(handle);
    buffer_destroy(&buffer);
}
