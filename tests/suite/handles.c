/* change_address, clear_to_send, wait_any, and the time inside the library. */
#include "buffer.h"

#include <unistd.h>

static char *base_of(const struct buffer *buffer)
{
    return buffer->storage + buffer->blocks[0].offset;
}

/* The buffers move between pool and heap, and the first ones are gone by then. */
TEST(handles_follow_their_new_addresses)
{
    static const enum shape shapes[] = {CONTIGUOUS, LONG_REVERSED, STRIDED_ARRAY};

    for (size_t mix = 0; mix < 2 * COUNT_OF(shapes); mix++) {
        enum shape shape = shapes[mix / 2];
        size_t bytes = mix % 2 ? 72 * KIB : SHAPE_UNIT;
        struct ring_pair pair = ring_pair_declare(buffer_create(POOL, shape, bytes),
                                                  buffer_create(HEAP, CONTIGUOUS, bytes));

        test_context("mix %zu", mix);
        for (enum order order = 0; order < ORDERS; order++) {
            struct buffer out = buffer_create(order % 2 ? POOL : HEAP, shape, bytes);
            struct buffer in = buffer_create(order % 2 ? HEAP : POOL, CONTIGUOUS, bytes);

            CHECK_OK(QMP_change_address(pair.send, base_of(&out)));
            CHECK_OK(QMP_change_address(pair.receive, base_of(&in)));
            CHECK_OK(QMP_clear_to_send(pair.send, (QMP_clear_to_send_t)((int)order - 1)));
            buffer_destroy(&pair.out);
            buffer_destroy(&pair.in);
            pair.out = out;
            pair.in = in;
            ring_pair_run(&pair, order);
        }
        ring_pair_free(&pair);
    }
}

TEST(a_multiple_takes_its_new_addresses_in_order)
{
    int first[2] = {0}, second[2] = {-1, rank};
    QMP_msgmem_t in = QMP_declare_msgmem(&first[0], sizeof(int)),
                 out = QMP_declare_msgmem(&first[1], sizeof(int));
    QMP_msghandle_t receive = QMP_declare_receive_from(in, previous_rank, 0);
    QMP_msghandle_t both =
        QMP_declare_multiple((QMP_msghandle_t[]){QMP_declare_multiple(&receive, 1),
                                                 QMP_declare_send_to(out, next_rank, 0)},
                             2);

    CHECK_OK(QMP_change_address_multiple(both, (void *[]){&second[0], &second[1]}, 2));
    errors_begin();
    CHECK_REFUSED(QMP_change_address(both, first), QMP_INVALID_ARG, "has 2 messages, not 1");
    CHECK_REFUSED(QMP_change_address_multiple(both, (void *[]){first, NULL}, 2), QMP_INVALID_ARG,
                  "base is NULL");
    CHECK_REFUSED(QMP_change_address_multiple(both, NULL, 2), QMP_INVALID_ARG, "is NULL");
    CHECK_REFUSED(QMP_clear_to_send(both, (QMP_clear_to_send_t)2), QMP_INVALID_ARG, "2 is no");
    CHECK_OK(QMP_start(both));
    CHECK_REFUSED(QMP_change_address_multiple(both, (void *[]){first, first}, 2), QMP_INVALID_OP,
                  "is active");
    errors_end();
    CHECK_OK(QMP_wait(both));
    CHECK(second[0] == previous_rank && first[0] == 0);
    QMP_free_msghandle(both);
    QMP_free_msgmem(in);
    QMP_free_msgmem(out);
}

/* The receive cannot end before the barrier; the send has to be buffered, and can. */
TEST(wait_any_ends_one_handle_at_a_time)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 48 * KIB),
                                              buffer_create(POOL, CONTIGUOUS, 48 * KIB));
    QMP_msghandle_t second = QMP_declare_receive_from(pair.in.msgmem, previous_rank, 0);
    QMP_msghandle_t all[] = {second, pair.send, pair.receive};
    int index = 0;

    CHECK(QMP_wait_any(all, 3, &index) == QMP_SUCCESS && index == -1);
    CHECK_OK(QMP_start(pair.send));
    CHECK(QMP_wait_any(all, 3, &index) == QMP_SUCCESS && index == 1);
    CHECK_OK(QMP_start(pair.receive));
    CHECK_OK(QMP_start(second));
    CHECK(QMP_wait_any(all, 3, &index) == QMP_SUCCESS && index == 2);
    CHECK_OK(QMP_barrier());
    buffer_fill(&pair.out, seed_of(rank, 0));
    CHECK_OK(QMP_start(pair.send));
    CHECK(QMP_wait_any(all, 3, &index) == QMP_SUCCESS && index <= 1);
    int first = index;

    CHECK(QMP_wait_any(all, 3, &index) == QMP_SUCCESS && index == 1 - first);
    CHECK(QMP_wait_any(all, 3, &index) == QMP_SUCCESS && index == -1);
    buffer_check(&pair.in, seed_of(previous_rank, 0), pair.in.bytes);
    QMP_free_msghandle(second);
    ring_pair_free(&pair);
}

TEST(time_inside_is_counted_only_on_request)
{
    CHECK_OK(QMP_barrier());
    CHECK(QMP_get_total_qmp_time() == 0);
    CHECK_EQUAL(QMP_profcontrol(1), 0);
    double start = QMP_time();

    CHECK_OK(QMP_barrier());
    test_sleep(10000);
    CHECK_OK(QMP_barrier());
    CHECK_EQUAL(QMP_profcontrol(0), 1);
    double inside = QMP_get_total_qmp_time();

    CHECK(inside > 0 && inside <= QMP_time() - start - 0.01);
    CHECK_OK(QMP_barrier());
    CHECK(QMP_get_total_qmp_time() == inside);
    QMP_reset_total_qmp_time();
    CHECK(QMP_get_total_qmp_time() == 0);
}
