/* What the progress threads do while the program makes no call. */
#include "outside.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct watched {
    struct ring_pair pair;
    struct buffer expected;
};

static struct watched watched_declare(enum memory from, enum shape out, enum memory to,
                                      enum shape in, size_t bytes)
{
    struct watched watched = {
        ring_pair_declare(buffer_create(from, out, bytes), buffer_create(to, in, bytes)),
        buffer_create(HEAP, in, bytes)};

    buffer_fill(&watched.pair.out, seed_of(rank, bytes));
    buffer_fill(&watched.expected, seed_of(previous_rank, bytes));
    return watched;
}

static bool arrives(const struct watched *watched, int milliseconds)
{
    return comes_to_look_like(watched->pair.in.storage, watched->expected.storage,
                              watched->expected.storage_bytes, milliseconds);
}

static void watched_end(struct watched *watched)
{
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){watched->pair.send, watched->pair.receive}, 2));
    buffer_check(&watched->pair.in, seed_of(previous_rank, watched->expected.bytes),
                 watched->expected.bytes);
    ring_pair_free(&watched->pair);
    buffer_destroy(&watched->expected);
}

/* Being the first case, it also has the progress threads make the connections. */
TEST(large_strided_and_malloced_messages_arrive_without_a_call)
{
    for (enum order order = 0; order < ORDERS; order++) {
        struct watched all[] = {
            watched_declare(POOL, CONTIGUOUS, POOL, CONTIGUOUS, 768 * KIB),
            watched_declare(POOL, CONTIGUOUS, POOL, CONTIGUOUS, 96 * KIB),
            watched_declare(HEAP, CONTIGUOUS, HEAP, CONTIGUOUS, 384 * KIB),
            watched_declare(POOL, LONG_STRIDED, POOL, SHORT_STRIDED, 192 * KIB),
            watched_declare(HEAP, SHORT_STRIDED, HEAP, MANY_INDEXED, 288 * KIB),
            watched_declare(HEAP, LONG_REVERSED, POOL, FEW_INDEXED, 48 * KIB),
        };

        for (int step = 0; step < 2; step++) {
            for (size_t i = 0; i < COUNT_OF(all); i++)
                CHECK_OK(QMP_start((order == SENDER_FIRST) == !step ? all[i].pair.send
                                                                    : all[i].pair.receive));
            usleep(order == TOGETHER || step ? 0 : 50000);
        }
        for (size_t i = 0; i < COUNT_OF(all); i++) {
            test_context("order %d, message %zu", order, i);
            CHECK(arrives(&all[i], TIMEOUT_MS));
        }
        meet_outside();
        for (size_t i = 0; i < COUNT_OF(all); i++)
            watched_end(&all[i]);
    }
    CHECK(!transport_is("shm") || counter("deferred_bytes") > 0);
}

/*
 * No peer sends, so only the start can wake the first progress thread, and only that one the
 * others.
 */
TEST(messages_to_oneself_arrive_without_a_call)
{
    int next = next_rank, previous = previous_rank;

    next_rank = previous_rank = rank;
    for (int round = 0; round < 3; round++) {
        struct watched watched = watched_declare(HEAP, LONG_STRIDED, POOL, CONTIGUOUS, 384 * KIB);

        usleep(50000);
        CHECK_OK(QMP_start(watched.pair.send));
        CHECK_OK(QMP_start(watched.pair.receive));
        CHECK(arrives(&watched, TIMEOUT_MS));
        watched_end(&watched);
    }
    meet_outside();
    next_rank = next;
    previous_rank = previous;
}

TEST(a_declared_sum_ends_without_a_call)
{
    enum { COUNT = 10000 };
    static double values[COUNT], sums[COUNT];
    QMP_msghandle_t sum = QMP_declare_sum_double_array(values, COUNT);

    for (int i = 0; i < COUNT; i++) {
        values[i] = i + rank;
        sums[i] = ranks * (i + (ranks - 1) / 2.0);
    }
    CHECK_OK(QMP_start(sum));
    CHECK(comes_to_look_like(values, sums, sizeof sums, TIMEOUT_MS));
    meet_outside();
    CHECK_OK(QMP_wait(sum));
    QMP_free_msghandle(sum);
}

/*
 * More buffers than a rank keeps mapped at once, so that mappings are evicted while copies are
 * under way.
 */
TEST(copies_from_many_segments_arrive_without_a_call)
{
    enum { COUNT = 40, BYTES = 128 * KIB };
    QMP_mem_t *memory[COUNT];
    QMP_msghandle_t parts[2 * COUNT];
    char *in = test_allocate((size_t)COUNT * BYTES),
         *expected = test_allocate((size_t)COUNT * BYTES);

    for (size_t i = 0; i < COUNT; i++) {
        memory[i] = QMP_allocate_memory(transport_is("shm") ? 33 * MIB : BYTES);
        QMP_msgmem_t from = QMP_declare_msgmem(QMP_get_memory_pointer(memory[i]), BYTES);
        QMP_msgmem_t to = QMP_declare_msgmem(in + i * BYTES, BYTES);

        bytes_fill(QMP_get_memory_pointer(memory[i]), BYTES, seed_of(rank, i));
        bytes_fill(expected + i * BYTES, BYTES, seed_of(previous_rank, i));
        parts[i] = QMP_declare_receive_from(to, previous_rank, 0);
        parts[COUNT + i] = QMP_declare_send_to(from, next_rank, 0);
        QMP_free_msgmem(from);
        QMP_free_msgmem(to);
    }
    QMP_msghandle_t all = QMP_declare_multiple(parts, 2 * COUNT);

    CHECK_OK(QMP_start(all));
    CHECK(comes_to_look_like(in, expected, (size_t)COUNT * BYTES, TIMEOUT_MS));
    meet_outside();
    CHECK_OK(QMP_wait(all));
    QMP_free_msghandle(all);
    for (size_t i = 0; i < COUNT; i++)
        QMP_free_memory(memory[i]);
    free(in);
    free(expected);
}

static double process_seconds(void)
{
    struct timespec used;

    CHECK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

struct idle_cost {
    double visits; /* of the progress threads, in a second */
    double share;  /* of a core */
};

static struct idle_cost idle_for_a_second(void)
{
    double start = QMP_time(), used = process_seconds();
    uint64_t visits = counter("worker_visits");

    sleep(1);
    visits = counter("worker_visits") - visits;
    used = process_seconds() - used;
    double seconds = QMP_time() - start;

    return (struct idle_cost){(double)visits / seconds, used / seconds};
}

TEST(only_an_event_thread_sleeps_when_idle_and_an_arrival_wakes_it)
{
    const char *method = getenv("QMP_WORKER_WAKEUP");
    bool sleeps_on_events = !method || method[0] == 'e';
    struct watched watched = watched_declare(HEAP, CONTIGUOUS, HEAP, CONTIGUOUS, 96);

    CHECK_OK(QMP_start(watched.pair.receive));
    usleep(200000);
    uint64_t wakeups = counter("worker_wakeups");
    struct idle_cost cost = idle_for_a_second();

    /* A thread that polls also yields, so it gets few turns while other jobs load the host. */
    for (int ms = 0; !sleeps_on_events && cost.visits <= 100 && ms < TIMEOUT_MS; ms += 1000)
        cost = idle_for_a_second();
    test_context("%.0f visits a second, %.3f%% of a core", cost.visits, 100 * cost.share);
    CHECK(sleeps_on_events ? cost.visits <= 30 : cost.visits > 100);
    /* Under emulation the share says nothing. */
    CHECK(!sleeps_on_events || getenv("TEST_IN_GUEST") || cost.share < 0.01);
    meet_outside();
    CHECK_OK(QMP_start(watched.pair.send));
    CHECK(arrives(&watched, TIMEOUT_MS));
    meet_outside();
    uint64_t woken = counter("worker_wakeups") - wakeups;

    CHECK_OK(QMP_sum_uint64_t(&woken));
    CHECK_EQUAL(woken > 0, sleeps_on_events);
    watched_end(&watched);
}
