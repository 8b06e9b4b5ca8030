/* Which send meets which receive, and when each may complete. */
#include "buffer.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { MANY = 10000 };

static QMP_msghandle_t start_send(const void *data, size_t bytes)
{
    QMP_msgmem_t msgmem = QMP_declare_msgmem(data, bytes);
    QMP_msghandle_t handle = QMP_declare_send_to(msgmem, next_rank, 0);

    QMP_free_msgmem(msgmem);
    CHECK_OK(QMP_start(handle));
    return handle;
}

static QMP_msghandle_t start_receive(void *data, size_t bytes)
{
    QMP_msgmem_t msgmem = QMP_declare_msgmem(data, bytes);
    QMP_msghandle_t handle = QMP_declare_receive_from(msgmem, previous_rank, 0);

    QMP_free_msgmem(msgmem);
    CHECK_OK(QMP_start(handle));
    return handle;
}

static void finish(QMP_msghandle_t handle)
{
    CHECK_OK(QMP_wait(handle));
    QMP_free_msghandle(handle);
}

static void receive_many(size_t count, size_t bytes)
{
    char *in = test_allocate(bytes);

    for (size_t i = 0; i < count; i++) {
        test_context("message %zu of %zu bytes", i, bytes);
        finish(start_receive(in, bytes));
        bytes_check(in, bytes, seed_of(previous_rank, i));
    }
    free(in);
}

/* 600 bytes each are more than the eager credits in all, so the last ones send only an RTS. */
TEST(ten_thousand_sends_then_a_barrier_then_their_receives)
{
    static const size_t lengths[] = {8, 600};
    static QMP_msghandle_t sends[MANY];

    for (size_t which = 0; which < COUNT_OF(lengths); which++) {
        size_t bytes = lengths[which];
        char *out = test_allocate(MANY * bytes);

        for (size_t i = 0; i < MANY; i++) {
            bytes_fill(out + i * bytes, bytes, seed_of(rank, i));
            sends[i] = start_send(out + i * bytes, bytes);
        }
        CHECK_OK(QMP_barrier());
        receive_many(MANY, bytes);
        for (size_t i = 0; i < MANY; i++)
            finish(sends[i]);
        free(out);
    }
}

static void send_many_and_wait_for_each(size_t count, size_t bytes)
{
    struct buffer out = buffer_create(POOL, CONTIGUOUS, bytes);
    QMP_msghandle_t send = QMP_declare_send_to(out.msgmem, next_rank, 0);

    for (size_t i = 0; i < count; i++) {
        buffer_fill(&out, seed_of(rank, i));
        CHECK_OK(QMP_start(send));
        CHECK_OK(QMP_wait(send));
    }
    QMP_free_msghandle(send);
    buffer_destroy(&out);
}

TEST(ten_thousand_sends_complete_before_their_receives)
{
    send_many_and_wait_for_each(MANY, 24);
    CHECK_OK(QMP_barrier());
    receive_many(MANY, 24);
}

TEST(both_sides_wait_for_their_send_before_they_receive)
{
    static const size_t lengths[] = {48 * KIB, 64 * KIB / SHAPE_UNIT * SHAPE_UNIT};

    for (unsigned mix = 0; mix < 8; mix++) {
        size_t bytes = lengths[mix / 4];
        struct ring_pair pair = ring_pair_declare(
            buffer_create(mix % 2, mix / 2 % 2 ? SHORT_STRIDED : CONTIGUOUS, bytes),
            buffer_create(mix % 2, mix / 4 ? LONG_REVERSED : CONTIGUOUS, bytes));

        test_context("mix %u", mix);
        buffer_fill(&pair.out, seed_of(rank, mix));
        CHECK_OK(QMP_start(pair.send));
        if (mix % 3)
            CHECK_OK(QMP_wait(pair.send));
        while (!QMP_is_complete(pair.send))
            ;
        buffer_clear(&pair.out);
        CHECK_OK(QMP_start(pair.receive));
        CHECK_OK(QMP_wait(pair.receive));
        buffer_check(&pair.in, seed_of(previous_rank, mix), bytes);
        ring_pair_free(&pair);
    }
    send_many_and_wait_for_each(3, 64 * KIB);
    receive_many(3, 64 * KIB);
}

/* The first receive sends its CTS in vain; the large send must not take that for its own. */
TEST(a_large_receive_meets_a_small_send_and_then_a_large_one_follows)
{
    for (enum order order = 0; order < ORDERS; order++) {
        struct ring_pair small = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 16),
                                                   buffer_create(POOL, CONTIGUOUS, 300 * KIB));
        struct ring_pair large = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 300 * KIB),
                                                   buffer_create(POOL, CONTIGUOUS, 300 * KIB));

        test_context("order %d", order);
        ring_pair_run(&small, order);
        for (enum order second = 0; second < ORDERS; second++) {
            ring_pair_run(&large, second);
            buffer_check(&small.in, seed_of(previous_rank, small.round), 16);
            ring_pair_run(&small, order);
        }
        ring_pair_free(&small);
        ring_pair_free(&large);
    }
}

TEST(starts_match_whatever_the_order_of_declarations_and_waits)
{
    static const size_t lengths[] = {300 * KIB, 5, 20 * KIB, 0, 100 * KIB, 700};
    enum { COUNT = COUNT_OF(lengths) };
    struct ring_pair pairs[COUNT];

    for (size_t i = COUNT; i-- > 0;)
        pairs[i] = ring_pair_declare(buffer_create(i % 2, CONTIGUOUS, lengths[i]),
                                     buffer_create(POOL, CONTIGUOUS, 300 * KIB));
    for (size_t i = 0; i < COUNT; i++) {
        buffer_fill(&pairs[i].out, seed_of(rank, i));
        CHECK_OK(QMP_start(pairs[i].send));
        CHECK_OK(QMP_start(pairs[(i + 1) % COUNT].receive));
    }
    for (size_t i = COUNT; i-- > 0;) {
        CHECK_OK(QMP_wait(pairs[i].send));
        CHECK_OK(QMP_wait(pairs[(i + 1) % COUNT].receive));
        buffer_check(&pairs[(i + 1) % COUNT].in, seed_of(previous_rank, i), lengths[i]);
    }
    for (size_t i = 0; i < COUNT; i++)
        ring_pair_free(&pairs[i]);
}

TEST(one_buffer_goes_to_every_rank_at_once)
{
    struct buffer out = buffer_create(HEAP, CONTIGUOUS, 20 * KIB);
    struct buffer *in = test_allocate((size_t)ranks * sizeof *in);
    QMP_msghandle_t *all = test_allocate(2 * (size_t)ranks * sizeof(QMP_msghandle_t));

    buffer_fill(&out, seed_of(rank, 0));
    for (int peer = 0; peer < ranks; peer++) {
        in[peer] = buffer_create(POOL, CONTIGUOUS, out.bytes);
        all[peer] = QMP_declare_send_to(out.msgmem, peer, 0);
        all[ranks + peer] = QMP_declare_receive_from(in[peer].msgmem, peer, 0);
    }
    QMP_msghandle_t multiple = QMP_declare_multiple(all, 2 * ranks);

    CHECK_OK(QMP_start(multiple));
    finish(multiple);
    for (int peer = 0; peer < ranks; peer++) {
        buffer_check(&in[peer], seed_of(peer, 0), out.bytes);
        buffer_destroy(&in[peer]);
    }
    buffer_destroy(&out);
    free(all);
    free(in);
}

/* A registration cache would go on using the old pages. */
TEST(a_buffer_is_unmapped_and_mapped_again_at_the_same_address)
{
    size_t bytes = 256 * KIB;
    char *place = mmap(NULL, 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(place != MAP_FAILED);
    for (uint64_t round = 0; round < 4; round++) {
        CHECK(munmap(place, 2 * bytes) == 0);
        CHECK(mmap(place, 2 * bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == place);
        bytes_fill(place, bytes, seed_of(rank, round));
        QMP_msghandle_t send = start_send(place, bytes);

        finish(start_receive(place + bytes, bytes));
        finish(send);
        bytes_check(place + bytes, bytes, seed_of(previous_rank, round));
    }
    munmap(place, 2 * bytes);
}

/* A very large block goes back to the system, and the peer's mapping of it must not mislead it. */
TEST(pool_memory_is_returned_and_allocated_again)
{
    size_t bytes = 20 * KIB;

    for (uint64_t round = 0; ranks <= 2 && round < 3; round++) {
        size_t block_bytes = (34 + 2 * (round % 2)) * MIB;
        QMP_mem_t *memory = QMP_allocate_memory(block_bytes);
        char *out = (char *)QMP_get_memory_pointer(memory) + block_bytes - 2 * bytes;

        bytes_fill(out, bytes, seed_of(rank, round));
        QMP_msghandle_t send = start_send(out, bytes);

        finish(start_receive(out + bytes, bytes));
        bytes_check(out + bytes, bytes, seed_of(previous_rank, round));
        CHECK_OK(QMP_wait(send));
        QMP_free_memory(memory);
        QMP_free_msghandle(send);
    }
}

TEST(a_message_that_is_longer_than_its_receive_is_an_error)
{
    static const size_t lengths[][2] = {
        {1, 0},
        {9, 8},
        {100, 8},
        {40 * KIB, 8},
        {8193, 8192},
        {40 * KIB, 40 * KIB - 1},
        {300 * KIB + 1, 300 * KIB},
    };

    errors_begin();
    for (size_t i = 0; i < COUNT_OF(lengths) * MEMORIES * 2; i++) {
        const size_t *length = lengths[i / 4];
        struct ring_pair pair = ring_pair_declare(buffer_create(i % 2, CONTIGUOUS, length[0]),
                                                  buffer_create(i % 2, CONTIGUOUS, length[1]));
        bool sender_first = i / 2 % 2;
        char cause[100];

        test_context("%zu bytes for %zu, variant %zu", length[0], length[1], i % 4);
        buffer_fill(&pair.out, 1);
        CHECK_OK(QMP_start(sender_first ? pair.send : pair.receive));
        if (sender_first && length[0] <= 64 * KIB && i % 2)
            CHECK_OK(QMP_wait(pair.send));
        CHECK_OK(QMP_barrier());
        CHECK_OK(QMP_start(sender_first ? pair.receive : pair.send));
        CHECK_OK(QMP_wait(pair.send));
        snprintf(cause, sizeof cause, "a message of %zu bytes from rank %d", length[0],
                 previous_rank);
        CHECK_REFUSED(QMP_wait(pair.receive), QMP_MEMSIZE_ERR, cause);
        CHECK_EQUAL(QMP_get_error_number(pair.receive), QMP_MEMSIZE_ERR);
        CHECK_CONTAINS(QMP_get_error_string(pair.receive), "does not fit");
        CHECK_OK(QMP_get_error_number(pair.send));
        buffer_check(&pair.in, 0, 0);

        /* The match queue is still in step, and the handle still works. */
        buffer_destroy(&pair.out);
        QMP_free_msghandle(pair.send);
        pair.out = buffer_create(POOL, CONTIGUOUS, length[1]);
        pair.send = QMP_declare_send_to(pair.out.msgmem, next_rank, 0);
        ring_pair_run(&pair, TOGETHER);
        CHECK_OK(QMP_get_error_number(pair.receive));
        ring_pair_free(&pair);
    }
    errors_end();
}

TEST(handles_that_are_not_active_are_complete)
{
    QMP_msghandle_t nothing = QMP_declare_multiple(NULL, 0);
    QMP_msgmem_t msgmem = QMP_declare_msgmem(&rank, sizeof rank);
    QMP_msghandle_t all[] = {QMP_declare_receive_from(msgmem, previous_rank, 0), nothing, nothing};

    CHECK_OK(QMP_wait(all[0]));
    CHECK(QMP_is_complete(all[0]));
    CHECK_OK(QMP_start(nothing));
    CHECK(QMP_is_complete(nothing));
    CHECK_OK(QMP_start(nothing));
    CHECK_OK(QMP_wait_all(all, 3));
    CHECK_OK(QMP_wait_all(NULL, 0));
    QMP_free_msghandle(QMP_declare_multiple(all, 2));
    QMP_free_msgmem(msgmem);
    QMP_free_msghandle(NULL);
    QMP_free_msgmem(NULL);
    QMP_free_memory(NULL);
}

TEST(a_handle_that_is_freed_while_active_runs_on)
{
    struct buffer out = buffer_create(POOL, CONTIGUOUS, 100 * KIB);
    struct buffer in = buffer_create(POOL, CONTIGUOUS, out.bytes);
    QMP_msghandle_t send = QMP_declare_send_to(out.msgmem, next_rank, 0);
    QMP_msghandle_t receive = QMP_declare_receive_from(in.msgmem, previous_rank, 0);

    buffer_fill(&out, seed_of(rank, 0));
    CHECK_OK(QMP_start(send));
    QMP_free_msghandle(send);
    CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_start(receive));
    finish(receive);
    buffer_check(&in, seed_of(previous_rank, 0), out.bytes);
    CHECK_OK(QMP_barrier());
    buffer_destroy(&out);
    buffer_destroy(&in);
}
