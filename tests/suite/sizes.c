/* Contiguous messages of every kind of length, from both kinds of memory, started in every order.
 */
#include "buffer.h"

static void exchange_in_every_order(enum memory from, enum memory to, size_t bytes)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(from, CONTIGUOUS, bytes),
                                              buffer_create(to, CONTIGUOUS, bytes));

    for (enum order order = 0; order < ORDERS; order++) {
        test_context("%zu bytes, memory %d to %d, order %d", bytes, from, to, order);
        ring_pair_run(&pair, order);
    }
    ring_pair_free(&pair);
}

/* Inline limits differ from device to device, so no length is left out here. */
TEST(every_short_length)
{
    for (size_t bytes = 0; bytes <= 260; bytes++) {
        struct ring_pair pair = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, bytes),
                                                  buffer_create(HEAP, CONTIGUOUS, bytes));

        test_context("%zu bytes", bytes);
        ring_pair_run(&pair, SENDER_FIRST);
        ring_pair_run(&pair, RECEIVER_FIRST);
        ring_pair_free(&pair);
    }
}

/* Every other threshold of the protocol is a power of two, but for the packet of UCX. */
TEST(each_side_of_every_threshold)
{
    for (size_t threshold = 512; threshold <= 256 * KIB; threshold *= 2)
        for (size_t bytes = threshold - 1; bytes <= threshold + 1; bytes++)
            for (enum memory from = 0; from < MEMORIES; from++)
                for (enum memory to = 0; to < MEMORIES; to++)
                    exchange_in_every_order(from, to, bytes);
    for (size_t bytes = 8063; bytes <= 8065; bytes++)
        exchange_in_every_order(POOL, HEAP, bytes);
}

/* 8 MiB is the longest request of Soft-RoCE, and 32 MiB the longest block of a shared segment. */
TEST(long_messages)
{
    static const struct {
        size_t bytes;
        enum memory from, to;
        enum order order;
    } messages[] = {
        {MIB + 1, HEAP, POOL, TOGETHER},         {3 * MIB - 1, POOL, HEAP, SENDER_FIRST},
        {8 * MIB, POOL, POOL, RECEIVER_FIRST},   {8 * MIB + 1, HEAP, HEAP, RECEIVER_FIRST},
        {8 * MIB + 1, POOL, POOL, SENDER_FIRST}, {64 * MIB, POOL, POOL, TOGETHER},
        {64 * MIB, HEAP, HEAP, SENDER_FIRST},
    };

    for (size_t i = 0; i < (ranks == 2 ? COUNT_OF(messages) : 2); i++) {
        struct ring_pair pair =
            ring_pair_declare(buffer_create(messages[i].from, CONTIGUOUS, messages[i].bytes),
                              buffer_create(messages[i].to, CONTIGUOUS, messages[i].bytes));

        test_context("message %zu", i);
        ring_pair_run(&pair, messages[i].order);
        ring_pair_free(&pair);
    }
}
