/* All four kinds of msgmem, against one another. */
#include "buffer.h"

#include <stdlib.h>
#include <string.h>

/* Each pair of shapes gets another mix of memory and order; the rounds shift the mix. */
static void cross_all_shapes(size_t bytes, size_t spare, unsigned rounds)
{
    for (unsigned round = 0; round < rounds; round++) {
        for (unsigned pairing = 0; pairing < SHAPES * SHAPES; pairing++) {
            enum shape from = pairing / SHAPES, to = pairing % SHAPES;
            unsigned mix = from + 3 * to + round;
            struct ring_pair pair = ring_pair_declare(
                buffer_create(mix % 2, from, bytes), buffer_create(mix / 2 % 2, to, bytes + spare));

            test_context("%zu bytes, shape %d to %d, mix %u", bytes, from, to, mix);
            ring_pair_run(&pair, mix % ORDERS);
            if (ranks <= 2)
                ring_pair_run(&pair, (mix + 1) % ORDERS);
            ring_pair_free(&pair);
        }
    }
}

TEST(empty_layouts)
{
    cross_all_shapes(0, 0, 1);
}

TEST(short_messages_between_different_layouts)
{
    cross_all_shapes(3 * (size_t)SHAPE_UNIT, 0, 1);
    cross_all_shapes(6 * KIB, 0, 1);
}

TEST(long_messages_between_different_layouts)
{
    cross_all_shapes(72 * KIB, 0, ranks <= 2 ? 4 : 1);
    if (ranks <= 2)
        cross_all_shapes(288 * KIB, 0, 1);
}

TEST(receives_that_are_longer_than_their_messages)
{
    cross_all_shapes(SHAPE_UNIT, 18 * KIB - SHAPE_UNIT, 1);
    cross_all_shapes(18 * KIB + SHAPE_UNIT, 54 * KIB - SHAPE_UNIT, ranks <= 2 ? 4 : 1);
}

/* A read that ends inside a prepared request must not shorten the next one. */
TEST(one_receive_meets_sends_of_changing_length)
{
    static const size_t lengths[] = {10000, 72 * KIB, 40001, 9, 70000, 72 * KIB};

    for (enum shape shape = CONTIGUOUS; shape <= LONG_STRIDED; shape++) {
        struct buffer in = buffer_create(POOL, shape, 72 * KIB);
        QMP_msghandle_t receive = QMP_declare_receive_from(in.msgmem, previous_rank, 0);

        for (size_t i = 0; i < COUNT_OF(lengths); i++) {
            struct buffer out = buffer_create(POOL, CONTIGUOUS, lengths[i]);
            struct ring_pair pair = {out, in, QMP_declare_send_to(out.msgmem, next_rank, 0),
                                     receive, i};

            test_context("shape %d, %zu bytes", shape, lengths[i]);
            ring_pair_run(&pair, SENDER_FIRST);
            QMP_free_msghandle(pair.send);
            buffer_destroy(&out);
        }
        QMP_free_msghandle(receive);
        buffer_destroy(&in);
    }
}

static void exchange(QMP_msgmem_t out, QMP_msgmem_t in)
{
    QMP_msghandle_t parts[] = {QMP_declare_receive_from(in, previous_rank, 0),
                               QMP_declare_send_to(out, next_rank, 0)};
    QMP_msghandle_t both = QMP_declare_multiple(parts, 2);

    QMP_free_msgmem(out);
    QMP_free_msgmem(in);
    CHECK_OK(QMP_start(both));
    CHECK_OK(QMP_wait(both));
    QMP_free_msghandle(both);
}

TEST(a_send_may_repeat_one_block)
{
    enum { BLOCK = 4096, COPIES = 9 };
    QMP_mem_t *memory = QMP_allocate_memory(BLOCK);
    char *out = QMP_get_memory_pointer(memory), *in = test_allocate((size_t)BLOCK * COPIES);

    bytes_fill(out, BLOCK, seed_of(rank, 0));
    exchange(QMP_declare_strided_msgmem(out, BLOCK, COPIES, 0),
             QMP_declare_msgmem(in, (size_t)BLOCK * COPIES));
    for (size_t i = 0; i < COPIES; i++)
        bytes_check(in + i * BLOCK, BLOCK, seed_of(previous_rank, 0));
    free(in);
    QMP_free_memory(memory);
}

TEST(an_array_may_join_stack_heap_pool_and_constants)
{
    enum { PART = 6000, PARTS = 4 };
    static const char constant[PART] = "not writable";
    char stack[PART], *heap = test_allocate(PART), *in = test_allocate((size_t)PART * PARTS);
    QMP_mem_t *memory = QMP_allocate_memory(PART);
    void *base[PARTS] = {stack, heap, QMP_get_memory_pointer(memory), (void *)constant};
    size_t block[PARTS] = {PART, PART, PART, PART};
    int blocks[PARTS] = {1, 1, 1, 1};
    ptrdiff_t stride[PARTS] = {0};

    for (size_t i = 0; i < 3; i++)
        bytes_fill(base[i], PART, seed_of(rank, i));
    exchange(QMP_declare_strided_array_msgmem(base, block, blocks, stride, PARTS),
             QMP_declare_msgmem(in, (size_t)PART * PARTS));
    for (size_t i = 0; i < 3; i++)
        bytes_check(in + i * PART, PART, seed_of(previous_rank, i));
    CHECK(memcmp(in + (size_t)3 * PART, constant, PART) == 0);
    QMP_free_memory(memory);
    free(heap);
    free(in);
}

TEST(read_only_memory_can_be_sent)
{
    static const char constant[100 * KIB] = "not writable";
    char *in = test_allocate(sizeof constant);

    exchange(QMP_declare_msgmem(constant, sizeof constant),
             QMP_declare_msgmem(in, sizeof constant));
    CHECK(memcmp(in, constant, sizeof constant) == 0);
    free(in);
}

TEST(empty_messages_need_no_memory)
{
    exchange(QMP_declare_msgmem(NULL, 0), QMP_declare_strided_msgmem(NULL, 8, 0, 16));
    exchange(QMP_declare_indexed_msgmem(NULL, NULL, NULL, 8, 0),
             QMP_declare_strided_array_msgmem(NULL, NULL, NULL, NULL, 0));
}
