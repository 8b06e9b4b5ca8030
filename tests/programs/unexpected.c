/* Sends far ahead of their receives, from rank 0 to the last, for unexpected_messages.sh. */
#include "buffer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_receiver(void)
{
    return rank == ranks - 1;
}

static QMP_msghandle_t declare(QMP_comm_t comm, const struct buffer *buffer, bool is_send)
{
    return is_send ? QMP_comm_declare_send_to(comm, buffer->msgmem, ranks - 1, 0)
                   : QMP_comm_declare_receive_from(comm, buffer->msgmem, 0, 0);
}

/* Each message carries its number at both ends. */
static void run_in_turn(bool is_send, uint64_t count, enum memory memory, size_t bytes)
{
    if (is_send ? rank != 0 : !is_receiver())
        return;
    struct buffer buffer = buffer_create(memory, CONTIGUOUS, bytes);
    char *first = buffer.storage + buffer.blocks->offset, *last = first + bytes - sizeof count;
    QMP_msghandle_t handle = declare(QMP_comm_get_default(), &buffer, is_send);

    for (uint64_t i = 0; i < count; i++) {
        uint64_t number = is_send ? i : UINT64_MAX;

        memcpy(first, &number, sizeof number);
        memcpy(last, &number, sizeof number);
        CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
        CHECK(memcmp(first, &i, sizeof i) == 0 && memcmp(last, &i, sizeof i) == 0);
    }
    QMP_free_msghandle(handle);
    buffer_destroy(&buffer);
}

static void send_all_and_then_receive(uint64_t count, enum memory memory, size_t bytes)
{
    test_context("%d of %zu bytes", (int)count, bytes);
    run_in_turn(true, count, memory, bytes);
    CHECK_OK(QMP_barrier());
    run_in_turn(false, count, memory, bytes);
    CHECK_OK(QMP_barrier());
}

TEST(a_million_sends_complete_and_stay_eager)
{
    send_all_and_then_receive(1000000, HEAP, 8);
    CHECK(counter("absorbed_bytes") < 8 * 10000UL);
}

TEST(sends_of_256_mib_in_all_complete)
{
    send_all_and_then_receive(4096, POOL, 64 * KIB);
    send_all_and_then_receive(32768, HEAP, 8 * KIB);
}

/* With 1 MiB, which leaves the first rank without eager credits. */
TEST(short_reductions_stay_eager_without_credits)
{
    enum { COUNT = 40000 };
    static QMP_msghandle_t sends[COUNT];
    struct buffer buffer = buffer_create(HEAP, CONTIGUOUS, 8);
    double value = 1;

    for (size_t i = 0; rank == 0 && i < COUNT; i++)
        CHECK_OK(QMP_start(sends[i] = declare(QMP_comm_get_default(), &buffer, true)));
    CHECK_OK(QMP_barrier());
    uint64_t in_fragments = counter("chunked_bytes");

    CHECK(rank != 0 || !QMP_is_complete(sends[COUNT - 1]));
    CHECK_OK(QMP_sum_double(&value));
    CHECK(value == ranks && counter("chunked_bytes") == in_fragments);
    CHECK_OK(QMP_barrier());
    for (size_t i = 0; i < COUNT; i++) {
        if (is_receiver())
            CHECK_OK(QMP_start(sends[i] = declare(QMP_comm_get_default(), &buffer, false)));
        CHECK_OK(QMP_wait(sends[i]));
        QMP_free_msghandle(sends[i]);
    }
    buffer_destroy(&buffer);
}

/* Within a host. All receives start before any send is waited for, so that none is buffered. */
TEST(a_send_without_credits_is_copied_once_into_a_shared_block)
{
    enum { COUNT = 1000 };
    static QMP_msghandle_t handles[COUNT];
    struct buffer buffer = buffer_create(rank ? POOL : HEAP, CONTIGUOUS, 16 * KIB);
    uint64_t in_fragments = counter("chunked_bytes"), mapped = counter("mapped_bytes");

    if (rank == 0)
        buffer_fill(&buffer, 1);
    for (int turn = 0; turn < 2; turn++) {
        for (size_t i = 0; rank == turn && i < COUNT; i++)
            CHECK_OK(QMP_start(handles[i] = declare(QMP_comm_get_default(), &buffer, rank == 0)));
        CHECK_OK(QMP_barrier());
    }
    for (size_t i = 0; i < COUNT; i++) {
        CHECK_OK(QMP_wait(handles[i]));
        QMP_free_msghandle(handles[i]);
    }
    buffer_check(&buffer, 1, buffer.bytes);
    CHECK_EQUAL(counter("chunked_bytes"), in_fragments);
    CHECK(rank != 0 || counter("mapped_bytes") > mapped);
    buffer_destroy(&buffer);
}

/* With QMP_CHECKSUM. The receive that stays active keeps the communicator. */
TEST(checksums_of_dropped_messages_are_not_kept)
{
    struct buffer buffer = buffer_create(HEAP, CONTIGUOUS, 8);
    QMP_comm_t comm;

    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &comm));
    QMP_msghandle_t handle = is_receiver()
                                 ? QMP_comm_declare_receive_from(comm, buffer.msgmem, rank, 0)
                                 : declare(comm, &buffer, true);

    if (is_receiver()) {
        CHECK_OK(QMP_start(handle));
        QMP_free_msghandle(handle);
        CHECK_OK(QMP_comm_free(comm));
    }
    CHECK_OK(QMP_barrier());
    uint64_t allocations = counter("allocations");

    for (int i = 0; !is_receiver() && i < 20000; i++) {
        CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
    }
    CHECK_OK(QMP_barrier());
    CHECK(!is_receiver() || counter("allocations") - allocations < 20);
}

/* With 1 MiB. Each message is charged 512 bytes more than its length. */
TEST(the_budget_holds_and_is_given_back)
{
    enum { WITHIN = 15 };
    struct buffer beyond = buffer_create(POOL, CONTIGUOUS, 64 * KIB);
    QMP_msghandle_t handle = declare(QMP_comm_get_default(), &beyond, rank == 0);

    for (int round = 0; round < 2; round++) {
        uint64_t buffered = counter("absorbed_bytes");

        CHECK_OK(QMP_barrier());
        run_in_turn(true, WITHIN, POOL, 64 * KIB);
        if (rank == 0)
            CHECK_OK(QMP_start(handle));
        for (int i = 0; i < 200; i++) {
            CHECK_OK(QMP_barrier());
            CHECK(rank != 0 || !QMP_is_complete(handle));
        }
        CHECK_OK(QMP_barrier());
        CHECK_EQUAL(counter("absorbed_bytes") - buffered, is_receiver() ? 64 * KIB * WITHIN : 0);
        run_in_turn(false, WITHIN, POOL, 64 * KIB);
        if (is_receiver())
            CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
        CHECK_OK(QMP_barrier());
    }
    QMP_free_msghandle(handle);
    buffer_destroy(&beyond);
}

/* With 1 MiB, which these exceed many times over, as they do the eager credits. */
TEST(messages_that_are_never_received_give_their_room_back)
{
    /* The shorter ones are eager, except to oneself. */
    for (size_t bytes = ranks > 1 ? 4 * KIB : 64 * KIB; bytes <= 64 * KIB; bytes *= 16) {
        struct buffer out = buffer_create(bytes == 4 * KIB ? HEAP : POOL, CONTIGUOUS, bytes);

        for (int round = 0; round < 4; round++) {
            QMP_comm_t comm;

            CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &comm));
            QMP_msghandle_t send = declare(comm, &out, true);

            for (size_t i = 0; rank == 0 && i < (bytes == 4 * KIB ? 1100 : 15); i++) {
                CHECK_OK(QMP_start(send));
                CHECK_OK(QMP_wait(send));
            }
            QMP_free_msghandle(send);
            CHECK_OK(QMP_barrier());
            CHECK_OK(QMP_comm_free(comm));
        }
        buffer_destroy(&out);
    }
}

/*
 * With 1 MiB. Past that and the credits, sends get no further than their RTS, and wait for their
 * receives.
 */
TEST(short_sends_beyond_all_limits_wait_for_their_receives)
{
    enum { COUNT = 3000, BYTES = 4 * KIB };
    static QMP_msghandle_t sends[COUNT];
    uint64_t *data = test_allocate((size_t)COUNT * BYTES), eager = counter("eager_bytes");

    for (size_t i = 0; rank == 0 && i < COUNT; i++) {
        uint64_t *message = data + i * BYTES / 8;
        QMP_msgmem_t msgmem = QMP_declare_msgmem(message, BYTES);

        message[0] = message[BYTES / 8 - 1] = i;
        CHECK_OK(QMP_start(sends[i] = QMP_declare_send_to(msgmem, ranks - 1, 0)));
        QMP_free_msgmem(msgmem);
    }
    CHECK_OK(QMP_barrier());
    run_in_turn(false, COUNT, HEAP, BYTES);
    for (size_t i = 0; rank == 0 && i < COUNT; i++) {
        CHECK_OK(QMP_wait(sends[i]));
        QMP_free_msghandle(sends[i]);
    }
    CHECK(counter("eager_bytes") - eager < 10 * MIB);
    free(data);
}

/* With 1 MiB, it never ends. */
TEST(stuck)
{
    send_all_and_then_receive(100, POOL, 64 * KIB);
}
