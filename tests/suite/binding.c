/* Handles that are matched once and for all. */
#include "buffer.h"

static struct ring_pair declare(enum shape shape, size_t bytes)
{
    return ring_pair_declare(buffer_create(POOL, shape, bytes), buffer_create(HEAP, shape, bytes));
}

/* Every rank binds its receive first, which would deadlock if that waited for the send. */
TEST(bound_handles_keep_their_partners_whatever_the_order_of_starts)
{
    struct ring_pair pairs[] = {declare(CONTIGUOUS, 8), declare(SHORT_STRIDED, 24 * KIB),
                                declare(CONTIGUOUS, 96 * KIB)};
    enum { BOUND = 2, PAIRS = COUNT_OF(pairs) };

    for (size_t i = 0; i < BOUND; i++)
        CHECK_OK(QMP_bind(pairs[i].receive));
    for (size_t i = 0; i < BOUND; i++)
        CHECK_OK(QMP_bind(pairs[i].send));
    for (size_t round = 0; round < 4; round++) {
        for (size_t i = 0; i < PAIRS; i++) {
            buffer_fill(&pairs[i].out, seed_of(rank, PAIRS * round + i));
            CHECK_OK(QMP_start(pairs[i].send));
        }
        for (size_t i = 0; i < PAIRS; i++)
            CHECK_OK(QMP_start(pairs[(PAIRS - 1 - i + round) % PAIRS].receive));
        for (size_t i = 0; i < PAIRS; i++) {
            CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pairs[i].receive, pairs[i].send}, 2));
            buffer_check(&pairs[i].in, seed_of(previous_rank, PAIRS * round + i),
                         pairs[i].in.bytes);
        }
    }
    for (size_t i = 0; i < PAIRS; i++)
        ring_pair_free(&pairs[i]);
}

TEST(a_bound_handle_may_be_started_and_freed_before_its_partner_is_bound)
{
    struct ring_pair pair = declare(CONTIGUOUS, 96), unused = declare(CONTIGUOUS, 96);

    buffer_fill(&pair.out, seed_of(rank, 0));
    CHECK_OK(QMP_bind(unused.send));
    QMP_free_msghandle(unused.send);
    CHECK_OK(QMP_bind(pair.send));
    CHECK_OK(QMP_start(pair.send));
    CHECK(!QMP_is_complete(pair.send));
    QMP_free_msghandle(pair.send);
    pair.send = unused.send = NULL;
    CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_bind(unused.receive));
    CHECK_OK(QMP_bind(pair.receive));
    CHECK_OK(QMP_start(pair.receive));
    CHECK_OK(QMP_wait(pair.receive));
    buffer_check(&pair.in, seed_of(previous_rank, 0), pair.in.bytes);
    CHECK_OK(QMP_barrier());
    ring_pair_free(&pair);
    ring_pair_free(&unused);
}

TEST(a_bound_multiple_outlives_its_communicator_and_can_be_moved)
{
    struct buffer out = buffer_create(POOL, CONTIGUOUS, 960),
                  other = buffer_create(POOL, CONTIGUOUS, 960),
                  in = buffer_create(POOL, CONTIGUOUS, 2000);
    QMP_comm_t comm;

    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, rank, &comm));
    CHECK_OK(QMP_comm_declare_logical_topology(comm, &ranks, 1));
    QMP_msghandle_t both = QMP_declare_multiple(
        (QMP_msghandle_t[]){QMP_comm_declare_send_relative(comm, out.msgmem, 0, 1, 0),
                            QMP_comm_declare_receive_relative(comm, in.msgmem, 0, -1, 0)},
        2);

    CHECK_OK(QMP_bind(both));
    CHECK_OK(QMP_comm_free(comm));
    for (uint64_t round = 0; round < 4; round++) {
        const struct buffer *sent = round < 3 ? &out : &other;

        if (round == 3)
            CHECK_OK(QMP_change_address_multiple(
                both,
                (void *[]){other.storage + other.blocks->offset, in.storage + in.blocks->offset},
                2));
        buffer_fill(sent, seed_of(rank, round));
        CHECK_OK(QMP_start(both));
        CHECK_OK(QMP_wait(both));
        buffer_check(&in, seed_of(previous_rank, round), sent->bytes);
    }
    QMP_free_msghandle(both);
    buffer_destroy(&out);
    buffer_destroy(&other);
    buffer_destroy(&in);
}

TEST(what_cannot_be_bound_is_refused)
{
    struct ring_pair pair = declare(CONTIGUOUS, 96);
    QMP_msghandle_t sum = QMP_declare_sum_double_array(&(double){0}, 1);
    QMP_device_part_t parts[2];

    errors_begin();
    CHECK_REFUSED(QMP_bind(sum), QMP_INVALID_OP, "a declared sum cannot be bound");
    CHECK_REFUSED(QMP_get_device_parts(pair.send, parts, 1), QMP_INVALID_OP, "call QMP_bind first");
    CHECK_OK(QMP_bind(pair.send));
    CHECK_OK(QMP_bind(pair.receive));
    CHECK_REFUSED(QMP_bind(pair.send), QMP_INVALID_OP, "bound already");
    CHECK_REFUSED(QMP_get_device_parts(pair.send, parts, 2), QMP_INVALID_ARG, "1 messages, not 2");
    CHECK_GIVES(QMP_declare_multiple((QMP_msghandle_t[]){sum, pair.send}, 2), NULL, QMP_INVALID_OP,
                "part 1 is bound");
    errors_end();
    ring_pair_run(&pair, TOGETHER);
    QMP_free_msghandle(sum);
    ring_pair_free(&pair);
}
