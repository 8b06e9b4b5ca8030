/* The credits of a rank that has more than a few peers. */
#include "outside.h"

/* A peer returns credits when it owes more than half of them, so only the other half is certain. */
enum { BURST = 12 };

static QMP_msghandle_t declare(int *value, int peer, bool is_send)
{
    QMP_msgmem_t msgmem = QMP_declare_msgmem(value, sizeof *value);
    QMP_msghandle_t handle =
        (is_send ? QMP_declare_send_to : QMP_declare_receive_from)(msgmem, peer, 0);

    QMP_free_msgmem(msgmem);
    return handle;
}

static void repeat_exchange(int peer)
{
    int out = rank, in = -1;
    QMP_msghandle_t both[] = {declare(&in, peer, false), declare(&out, peer, true)};

    for (int round = 0; round < 4; round++) {
        CHECK_OK(QMP_start(both[0]));
        CHECK_OK(QMP_start(both[1]));
        CHECK_OK(QMP_wait_all(both, 2));
        CHECK_EQUAL(in, peer);
    }
    QMP_free_msghandle(both[0]);
    QMP_free_msghandle(both[1]);
}

/* From each rank that is no lower than `first`, while rank 0 makes no call. */
static void check_bursts(int first)
{
    bool sends = rank >= first;
    int values[BURST] = {0};
    QMP_msghandle_t handles[BURST];

    CHECK_OK(QMP_barrier());
    meet_outside();
    uint64_t sent = counter("eager_bytes");

    for (int i = 0; sends && i < BURST; i++) {
        values[i] = rank * BURST + i;
        CHECK_OK(QMP_start(handles[i] = declare(&values[i], 0, true)));
        QMP_is_complete(handles[i]); /* takes in the credits that have come */
    }
    CHECK_EQUAL(counter("eager_bytes") - sent, sends ? sizeof values : 0);
    meet_outside();
    for (int i = 0; sends && i < BURST; i++)
        QMP_free_msghandle(handles[i]);
    for (int i = first * BURST; rank == 0 && i < ranks * BURST; i++) {
        handles[0] = declare(values, i / BURST, false);
        CHECK_OK(QMP_start(handles[0]));
        CHECK_OK(QMP_wait(handles[0]));
        CHECK_EQUAL(values[0], i);
        QMP_free_msghandle(handles[0]);
    }
}

/* Of rank 0 with each rank that is no lower than `first`, in turn. */
static void repeat_exchanges(int first)
{
    if (rank >= first)
        repeat_exchange(0);
    for (int peer = first; rank == 0 && peer < ranks; peer++)
        repeat_exchange(peer);
}

/* Rank 0 has more peers by rank than its receive queue was first made for. */
TEST(any_peer_whose_handles_repeat_gets_a_full_window)
{
    repeat_exchanges(1);
    check_bursts(1);
}

/* The receive queue cannot grow, and the first peers have taken all windows. */
TEST(a_silent_peer_gives_its_window_to_a_busy_one)
{
    QMP_msghandle_t nothing = QMP_declare_multiple(NULL, 0);

    repeat_exchanges(1);
    for (int round = 0; round < 30; round++) {
        repeat_exchanges(ranks - 3);
        for (double end = QMP_time() + 0.03; rank == 0 && QMP_time() < end;)
            QMP_is_complete(nothing); /* runs the timers */
    }
    check_bursts(ranks - 3);
    repeat_exchanges(1); /* those that have lost their windows still get through */
    QMP_free_msghandle(nothing);
}

/* Its handles are started once, so that the peer does not become a neighbour. */
static void exchange_with_group(int distance, int value)
{
    enum { GROUP = 8 };
    int in[GROUP] = {0};
    QMP_msghandle_t handles[2 * GROUP];
    int count = 0;

    for (int i = 1; i < GROUP && i * distance < ranks; i++) {
        CHECK_OK(QMP_start(handles[count++] = declare(&value, rank ^ i * distance, true)));
        CHECK_OK(QMP_start(handles[count++] = declare(&in[i], rank ^ i * distance, false)));
    }
    CHECK_OK(QMP_wait_all(handles, count));
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(in[i / 2 + 1], value);
        QMP_free_msghandle(handles[i]);
    }
}

/* For 32 ranks, in groups of 8 and of 4. */
TEST(packets_in_lock_step_carry_all_credits)
{
    enum { ROUNDS = 100, PACKETS = 7 + 3 };
    uint64_t before = 0;
    double start = 0;

    for (int round = -2; round < ROUNDS; round++) {
        if (round == 0) {
            before = counter("work_requests");
            start = QMP_time();
        }
        exchange_with_group(1, round);
        exchange_with_group(8, round);
    }
    /* Each silent connection is probed once a second. */
    uint64_t probes = counter("connections") * (uint64_t)(QMP_time() - start + 1);

    CHECK(counter("work_requests") - before <= (uint64_t)ROUNDS * PACKETS + probes);
}

TEST(a_peer_that_streams_gets_a_spare_window)
{
    int value = 0, last = ranks - 1;

    for (int i = 0; i < BURST && (rank == 0 || rank == last); i++) {
        QMP_msghandle_t handle = declare(&value, last - rank, rank == last);

        CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
        QMP_free_msghandle(handle);
    }
    check_bursts(last);
}
