#include "buffer.h"
#include "tree.h"

#include <stdlib.h>
#include <string.h>

/* Each rank in turn comes late, and finds that no other has got past the barrier. */
TEST(nobody_leaves_a_barrier_early)
{
    for (int late = 0; late < ranks && ranks > 1; late++) {
        int passed = rank, news = -1;
        QMP_msgmem_t msgmem = QMP_declare_msgmem(rank == late ? &news : &passed, sizeof news);
        bool tells = previous_rank == late;
        QMP_msghandle_t handle = rank == late ? QMP_declare_receive_from(msgmem, next_rank, 0)
                                              : QMP_declare_send_to(msgmem, late, 0);

        if (rank == late) {
            CHECK_OK(QMP_start(handle));
            for (double end = QMP_time() + 0.01; QMP_time() < end;)
                CHECK(!QMP_is_complete(handle));
        }
        CHECK_OK(QMP_barrier());
        if (tells)
            CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
        CHECK_EQUAL(news, rank == late ? next_rank : -1);
        QMP_free_msghandle(handle);
        QMP_free_msgmem(msgmem);
    }
}

TEST(broadcasts)
{
    static const size_t lengths[] = {
        0, 1, 513, 8193, 16385, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, 600001};

    for (size_t i = 0; i < COUNT_OF(lengths) * MEMORIES; i++) {
        struct buffer data = buffer_create_exactly(i % MEMORIES, CONTIGUOUS, lengths[i / MEMORIES]);

        test_context("%zu bytes", data.bytes);
        if (rank == 0)
            buffer_fill(&data, i);
        CHECK_OK(QMP_broadcast(data.storage + data.blocks[0].offset, data.bytes));
        buffer_check(&data, i, data.bytes);
        buffer_destroy(&data);
    }
    CHECK_OK(QMP_broadcast(NULL, 0));
}

TEST(sums_have_the_same_bits_everywhere)
{
    static const size_t counts[] = {1, 2, 32, 33, 65, 1024, 1025, 4095, 4096, 4097, 70001};
    double one = summand(rank, 0);

    CHECK_OK(QMP_sum_double(&one));
    CHECK(one == sum_by_tree(ranks, 0));
    for (size_t which = 0; which < COUNT_OF(counts); which++) {
        size_t count = counts[which];
        double *values = test_allocate((count + 1) * sizeof *values);

        test_context("%zu values", count);
        for (size_t i = 0; i <= count; i++)
            values[i] = summand(rank, i);
        CHECK_OK(QMP_sum_double_array(values, (int)count));
        for (size_t i = 0; i < count; i++)
            CHECK(values[i] == sum_by_tree(ranks, i));
        CHECK(values[count] == summand(rank, count));
        free(values);
    }
    CHECK_OK(QMP_sum_double_array(NULL, 0));
}

/* Two sums of different lengths run at once, alone and in a multiple, past a blocking one. */
TEST(declared_sums_give_the_same_bits_again_and_again)
{
    static const int counts[] = {3, 5000, 0};
    static double values[COUNT_OF(counts)][5000];
    QMP_msghandle_t parts[] = {
        QMP_declare_sum_double_array(values[1], counts[1]),
        QMP_comm_declare_sum_double_array(QMP_comm_get_job(), values[2], counts[2])};
    QMP_msghandle_t sums[] = {QMP_declare_sum_double_array(values[0], counts[0]),
                              QMP_declare_multiple(parts, 2)};

    for (size_t round = 0; round < 6; round++) {
        double between = summand(rank, 0);

        for (size_t i = 0; i < (size_t)counts[1]; i++)
            values[0][i] = values[1][i] = summand(rank, i + round);
        CHECK_OK(QMP_start(sums[round % 2]));
        CHECK_OK(QMP_start(sums[1 - round % 2]));
        if (round % 3)
            CHECK(QMP_sum_double(&between) == QMP_SUCCESS && between == sum_by_tree(ranks, 0));
        CHECK_OK(QMP_wait(sums[rank % 2]));
        while (!QMP_is_complete(sums[1 - rank % 2]))
            ;
        for (size_t which = 0; which < 2; which++)
            for (size_t i = 0; i < (size_t)counts[which]; i++)
                CHECK(values[which][i] == sum_by_tree(ranks, i + round));
    }
    errors_begin();
    CHECK_REFUSED(QMP_change_address(sums[0], values[1]), QMP_INVALID_OP, "cannot be moved");
    errors_end();
    QMP_free_msghandle(sums[0]);
    QMP_free_msghandle(sums[1]);
}

TEST(collectives_do_not_disturb_match_queues)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, sizeof(double)),
                                              buffer_create(POOL, CONTIGUOUS, sizeof(double)));

    for (uint64_t round = 0; round < 20; round++) {
        double value = 1;

        buffer_fill(&pair.out, seed_of(rank, round));
        CHECK_OK(QMP_start(round % 2 ? pair.send : pair.receive));
        CHECK_OK(QMP_sum_double(&value));
        CHECK(value == ranks);
        CHECK_OK(QMP_start(round % 2 ? pair.receive : pair.send));
        CHECK_OK(QMP_broadcast(&value, sizeof value));
        CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair.send, pair.receive}, 2));
        buffer_check(&pair.in, seed_of(previous_rank, round), sizeof(double));
    }
    ring_pair_free(&pair);
}
