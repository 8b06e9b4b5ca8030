/* qmp_device.h, with threads of the host in the place of a kernel's blocks. */
#include "buffer.h"

#include <pthread.h>
#include <qmp_device.h>

enum { THREADS = 3, RECEIVE = 0, SEND = 1 };

struct exchange {
    struct ring_pair pair;
    QMP_msghandle_t handle;
    QMP_device_part_t parts[2];
    uint32_t rounds;
};

struct worker {
    pthread_t thread;
    const struct exchange *exchange;
    size_t number;
};

static struct exchange declare(size_t bytes, uint32_t rounds)
{
    struct exchange exchange = {ring_pair_declare(buffer_create(HEAP, CONTIGUOUS, bytes),
                                                  buffer_create(HEAP, CONTIGUOUS, bytes)),
                                .rounds = rounds};

    exchange.handle = join_pair(&exchange.pair);
    CHECK_OK(QMP_bind(exchange.handle));
    CHECK_OK(QMP_get_device_parts(exchange.handle, exchange.parts, 2));
    return exchange;
}

/* No thread waits for another but through the parts, so they drift up to two rounds apart. */
static void *work(void *argument)
{
    const struct worker *worker = argument;
    const QMP_device_part_t *parts = worker->exchange->parts;
    size_t start = parts->bytes * worker->number / THREADS;
    size_t bytes = parts->bytes * (worker->number + 1) / THREADS - start;

    for (uint32_t round = 0; bytes && round <= worker->exchange->rounds; round++) {
        if (round < worker->exchange->rounds) {
            bytes_fill((char *)QMP_device_send_buffer(&parts[SEND], round) + start, bytes,
                       seed_of(rank, (uint64_t)THREADS * round + worker->number));
            QMP_device_ready(&parts[SEND], round, bytes);
        }
        if (round > 0) {
            bytes_check((const char *)QMP_device_wait(&parts[RECEIVE], round - 1) + start, bytes,
                        seed_of(previous_rank, (uint64_t)THREADS * (round - 1) + worker->number));
            QMP_device_release(&parts[RECEIVE], round - 1, bytes);
        }
    }
    return NULL;
}

/* The main thread makes no call meanwhile, so between hosts the proxy does it all. */
static void run_threads(const struct exchange *exchange)
{
    struct worker workers[THREADS];

    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.exchange = exchange, i};
        CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_join(workers[i].thread, NULL) == 0);
}

TEST(threads_share_the_messages_of_a_ring)
{
    static const size_t lengths[] = {2, 1000, 48 * KIB + 1, 300 * KIB};

    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct exchange exchange = declare(lengths[i], i < 2 ? 40 : 8);
        uint64_t moved = host_bytes_sent();

        test_context("%zu bytes", lengths[i]);
        run_threads(&exchange);
        /* Within a host, the library has no part in it. */
        CHECK(!(transport_is("shm") || transport_is("self")) || host_bytes_sent() == moved);
        ring_pair_free(&exchange.pair);
    }
}

/* Memory that has been given back is handed out again, so its addresses repeat. */
TEST(slots_are_given_back_although_their_messages_were_not_taken)
{
    enum { HANDLES = 24 };
    const char *seen[2 * HANDLES];
    size_t seen_count = 0;

    for (int i = 0; i < HANDLES; i++) {
        struct exchange exchange = declare(64 * KIB, 0);

        for (size_t part = 0, known; part < 2; part++) {
            seen[seen_count] = exchange.parts[part].slots;
            for (known = 0; seen[known] != seen[seen_count];)
                known++;
            seen_count += known == seen_count;
        }
        for (uint32_t round = 0; round < (uint32_t)i % 3; round++) {
            QMP_device_send_buffer(&exchange.parts[SEND], round);
            QMP_device_ready(&exchange.parts[SEND], round, 64 * KIB);
        }
        ring_pair_free(&exchange.pair);
        for (int barriers = 0; barriers < 4; barriers++)
            CHECK_OK(QMP_barrier());
    }
    CHECK(seen_count < HANDLES);
}

TEST(a_handle_of_parts_cannot_be_used_in_other_ways)
{
    struct exchange exchange = declare(96, 2);
    QMP_device_part_t again[2];

    errors_begin();
    CHECK_REFUSED(QMP_start(exchange.handle), QMP_INVALID_OP, "only its parts");
    CHECK_REFUSED(QMP_start_on_stream(exchange.handle, NULL), QMP_INVALID_OP, "only its parts");
    CHECK_REFUSED(QMP_change_address_multiple(exchange.handle, (void *[]){again, again}, 2),
                  QMP_INVALID_OP, "only its parts");
    errors_end();
    CHECK_OK(QMP_get_device_parts(exchange.handle, again, 2));
    CHECK(again[SEND].slots == exchange.parts[SEND].slots);
    run_threads(&exchange);
    /* The handle is left to finalize. */
    buffer_destroy(&exchange.pair.out);
    buffer_destroy(&exchange.pair.in);
}
