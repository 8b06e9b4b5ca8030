/*
 * Jobs that pick their GPU after init, as QUDA does, and print how device memory has moved once the
 * first exchanges are over. TEST_GPUS has a digit for each rank, or "h" for one that uses host
 * memory, and TEST_CPUS a digit for the hardware thread that it is bound to.
 */
#include "gpu_support.h"

#include <inttypes.h>
#include <qmp_device.h>
#include <stdlib.h>

#ifdef WITH_NETWORKS
#include "../strict/networks.h"
#else
#define networks_count_transfers(port) UINT64_C(0)
#endif

enum { LONG_BYTES = 96 * KIB, ROUNDS = 4, PORTS = 2 };

static enum memory memory = DEVICE_PLAIN;

static struct counts {
    uint64_t direct, staged, flushes, striped, transfers[PORTS];
} start;

static char choice_of(const char *variable)
{
    const char *choices = getenv(variable), *number = getenv("PMI_RANK");

    CHECK(number);
    return *(choices ? &choices[strtol(number, NULL, 10)] : "");
}

static void join(void)
{
    char cpu = choice_of("TEST_CPUS"), gpu = choice_of("TEST_GPUS");
    cpu_set_t binding;
    int count;

    if (cpu) {
        CPU_ZERO(&binding);
        CPU_SET((size_t)(cpu - '0'), &binding);
        CHECK(sched_setaffinity(0, sizeof binding, &binding) == 0);
    }
    job_join();
    CHECK_EQUAL(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    if (gpu == 'h')
        memory = POOL;
    else
        use_gpu(gpu == '1');
}

static struct counts counts_now(void)
{
    return (struct counts){counter("gpu_direct_messages"),
                           counter("gpu_staged_bytes"),
                           counter("gpu_flushes"),
                           counter("striped_bytes"),
                           {networks_count_transfers(0), networks_count_transfers(1)}};
}

/* No rank may begin the next exchange while another reads its counters. */
static void begin_counting(void)
{
    start = counts_now();
    CHECK_OK(QMP_barrier());
}

static void print_counts(void)
{
    struct counts now = counts_now();

    QMP_printf("direct %" PRIu64 ", staged %d, flushes %" PRIu64 ", striped %" PRIu64
               ", ports [%s%s]",
               now.direct - start.direct, now.staged > start.staged, now.flushes - start.flushes,
               now.striped - start.striped, now.transfers[0] > start.transfers[0] ? "0" : "",
               now.transfers[1] > start.transfers[1] ? "1" : "");
    CHECK_OK(QMP_barrier());
}

static struct ring_pair declare(enum shape shape, size_t bytes, size_t room)
{
    return ring_pair_declare(buffer_create(memory, shape, bytes),
                             buffer_create(memory, shape, room));
}

static void fill(struct ring_pair *pair)
{
    buffer_fill(&pair->out, seed_of(rank, ++pair->round));
    buffer_clear(&pair->in);
}

static void check(const struct ring_pair *pair)
{
    buffer_check(&pair->in, seed_of(previous_rank, pair->round), pair->out.bytes);
}

/* Once by a get, and once by a put. No send waits before its receive, or it might be buffered. */
static void exchange_twice(struct ring_pair *pair)
{
    for (int sends_first = true; sends_first >= false; sends_first--) {
        fill(pair);
        CHECK_OK(QMP_start(sends_first ? pair->send : pair->receive));
        CHECK_OK(QMP_barrier());
        CHECK_OK(QMP_start(sends_first ? pair->receive : pair->send));
        CHECK_OK(QMP_barrier());
        CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair->send, pair->receive}, 2));
        check(pair);
    }
}

static void leave(struct ring_pair pairs[], size_t count)
{
    print_counts();
    QMP_finalize_msg_passing();
    while (count--)
        ring_pair_free(&pairs[count]);
}

/* 4 direct messages, and 2 flushes. */
TEST(one_pair)
{
    join();
    struct ring_pair pair = declare(CONTIGUOUS, LONG_BYTES, LONG_BYTES);

    exchange_twice(&pair);
    begin_counting();
    exchange_twice(&pair);
    leave(&pair, 1);
}

/* Five times as many. All but the last are started before the first exchange has ended. */
TEST(many_pairs)
{
    join();
    struct ring_pair pairs[] = {declare(CONTIGUOUS, 128, 128),
                                declare(CONTIGUOUS, 4 * KIB, 4 * KIB),
                                declare(CONTIGUOUS, LONG_BYTES / 3, LONG_BYTES),
                                declare(SHORT_STRIDED, LONG_BYTES / 2, LONG_BYTES),
                                declare(CONTIGUOUS, LONG_BYTES, LONG_BYTES)};
    QMP_msghandle_t early[2 * (COUNT_OF(pairs) - 1)];

    for (size_t i = 0; i < COUNT_OF(early) / 2; i++) {
        fill(&pairs[i]);
        CHECK_OK(QMP_start(early[2 * i] = pairs[i].receive));
        CHECK_OK(QMP_start(early[2 * i + 1] = pairs[i].send));
    }
    CHECK_OK(QMP_wait_all(early, COUNT_OF(early)));
    for (size_t i = 0; i < COUNT_OF(early) / 2; i++)
        check(&pairs[i]);
    begin_counting();
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        exchange_twice(&pairs[i]);
    leave(pairs, COUNT_OF(pairs));
}

/* The receive's buffer is also sent on, so the next rank's GPU may read it. */
TEST(forwarded)
{
    join();
    struct ring_pair pair = declare(CONTIGUOUS, LONG_BYTES, LONG_BYTES);
    struct ring_pair reversed = ring_pair_declare(pair.in, pair.out);

    exchange_twice(&reversed);
    begin_counting();
    exchange_twice(&pair);
    QMP_free_msghandle(reversed.send);
    QMP_free_msghandle(reversed.receive);
    leave(&pair, 1);
}

/* Each rank waits for its send before the next has started anything, and again later. */
TEST(late_receiver)
{
    join();
    struct ring_pair pair = declare(CONTIGUOUS, 16 * KIB, 16 * KIB);

    for (int round = 0; round < 2; round++) {
        fill(&pair);
        for (int turn = 0; turn < ranks; turn++) {
            if (turn == rank) {
                CHECK_OK(QMP_start(pair.send));
                CHECK_OK(QMP_wait(pair.send));
            }
            CHECK_OK(QMP_barrier());
        }
        CHECK_OK(QMP_start(pair.receive));
        CHECK_OK(QMP_wait(pair.receive));
        check(&pair);
    }
    begin_counting();
    exchange_twice(&pair);
    leave(&pair, 1);
}

/* After device memory has found its way, each side in turn is in host memory. */
TEST(host_memory_later)
{
    join();
    struct ring_pair pairs[] = {declare(CONTIGUOUS, LONG_BYTES, LONG_BYTES),
                                ring_pair_declare(buffer_create(POOL, CONTIGUOUS, LONG_BYTES),
                                                  buffer_create(memory, CONTIGUOUS, LONG_BYTES)),
                                ring_pair_declare(buffer_create(memory, CONTIGUOUS, LONG_BYTES),
                                                  buffer_create(HEAP, SHORT_STRIDED, LONG_BYTES))};

    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        exchange_twice(&pairs[i]);
    begin_counting();
    exchange_twice(&pairs[0]);
    leave(pairs, COUNT_OF(pairs));
}

/* Handles for two halves of each buffer, declared anew for every exchange. */
TEST(registrations)
{
    join();
    struct ring_pair pair = declare(CONTIGUOUS, LONG_BYTES, LONG_BYTES);
    struct ring_pair first = declare(CONTIGUOUS, LONG_BYTES, LONG_BYTES);
    size_t half = LONG_BYTES / 2;

    exchange_twice(&first);
    uint64_t before = counter("registrations");

    begin_counting();
    fill(&pair);
    for (size_t offset = 0; offset < LONG_BYTES; offset += half) {
        QMP_msgmem_t out = QMP_declare_msgmem(buffer_start(&pair.out) + offset, half);
        QMP_msgmem_t in = QMP_declare_msgmem(buffer_start(&pair.in) + offset, half);
        QMP_msghandle_t both =
            QMP_declare_multiple((QMP_msghandle_t[]){QMP_declare_receive_from(in, previous_rank, 0),
                                                     QMP_declare_send_to(out, next_rank, 0)},
                                 2);

        CHECK_OK(QMP_start(both));
        CHECK_OK(QMP_barrier());
        CHECK_OK(QMP_wait(both));
        QMP_free_msghandle(both);
        QMP_free_msgmem(out);
        QMP_free_msgmem(in);
    }
    check(&pair);
    QMP_printf("registrations %" PRIu64, counter("registrations") - before);
    leave((struct ring_pair[]){pair, first}, 2);
}

/* ---- Starts that the program's thread does not make ---- */

static QMP_msghandle_t bind_both(struct ring_pair *pair)
{
    CHECK_OK(QMP_bind(join_pair(pair)));
    return pair->send;
}

/* 4 direct messages, like those below. */
TEST(graph)
{
    join();
    struct ring_pair pair = declare(CONTIGUOUS, LONG_BYTES, LONG_BYTES);
    QMP_msghandle_t both = bind_both(&pair);

    begin_capture();
    start_and_wait_on_stream(both);
    CUgraphExec executable = end_capture();

    for (int round = 0; round < ROUNDS; round++) {
        if (round == ROUNDS - 2)
            begin_counting();
        fill(&pair);
        CHECK_CUDA(cuGraphLaunch(executable, test_stream()));
        CHECK_CUDA(cuStreamSynchronize(test_stream()));
        check(&pair);
    }
    CHECK_CUDA(cuGraphExecDestroy(executable));
    leave(&pair, 1);
}

/* The program runs ahead of its stream, so its handle is never idle. */
TEST(stream)
{
    join();
    struct ring_pair pair = declare(CONTIGUOUS, LONG_BYTES, LONG_BYTES);
    QMP_msghandle_t both = join_pair(&pair);

    for (int batch = 0; batch < 3; batch++) {
        if (batch == 2)
            begin_counting();
        fill(&pair);
        for (int round = 0; round < 2; round++)
            start_and_wait_on_stream(both);
        CHECK_CUDA(cuStreamSynchronize(test_stream()));
        check(&pair);
    }
    leave(&pair, 1);
}

/* The host plays the kernel, so it stores the words that a kernel's last thread would. */
TEST(device_parts)
{
    join();
    struct ring_pair pair = declare(CONTIGUOUS, LONG_BYTES, LONG_BYTES);
    QMP_msghandle_t both = bind_both(&pair);
    char *bytes = test_allocate(LONG_BYTES);
    QMP_device_part_t parts[2];

    CHECK_OK(QMP_get_device_parts(both, parts, 2));
    begin_counting();
    for (uint32_t round = 0; round < 2; round++) {
        bytes_fill(bytes, LONG_BYTES, seed_of(rank, round));
        device_buffers->copy(QMP_device_send_buffer(&parts[1], round), bytes, LONG_BYTES);
        QMP_device_store_(&parts[1].filled[round], round + 1);
        device_buffers->copy(bytes, QMP_device_wait(&parts[0], round), LONG_BYTES);
        bytes_check(bytes, LONG_BYTES, seed_of(previous_rank, round));
    }
    QMP_device_send_buffer(&parts[1], 2);
    QMP_device_send_buffer(&parts[1], 3);
    free(bytes);
    leave(&pair, 1);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    test_run(argc, argv, false, NULL);
    return 0;
}
