/* How many packets a rank may send to a peer that is not polling, among more than a few peers. */
#include "outside.h"

/* A peer returns credits when it owes half of them, so only the other half is certain. */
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
