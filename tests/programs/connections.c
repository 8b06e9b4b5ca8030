/* More peers than a rank may have connections to. The strict layer counts the queue pairs. */
#include "../strict/inject.h"
#include "buffer.h"
#include "outside.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SHORT = 8, LONG = 40 * KIB };

struct message {
    unsigned char *bytes;
    size_t length;
    int sender, receiver;
    QMP_msghandle_t handle;
};

static unsigned char byte_of(const struct message *message, size_t i)
{
    return (unsigned char)((size_t)(message->sender * 31 + message->receiver * 7) + i % 251);
}

static struct message declare_in(void *bytes, int sender, int receiver, size_t length)
{
    struct message message = {bytes, length, sender, receiver};
    QMP_msgmem_t msgmem = QMP_declare_msgmem(message.bytes, length);

    for (size_t i = 0; rank == sender && i < length; i++)
        message.bytes[i] = byte_of(&message, i);
    message.handle = rank == sender ? QMP_declare_send_to(msgmem, receiver, 0)
                                    : QMP_declare_receive_from(msgmem, sender, 0);
    QMP_free_msgmem(msgmem);
    return message;
}

static struct message declare(int sender, int receiver, size_t length)
{
    return declare_in(test_allocate(length), sender, receiver, length);
}

static void finish(struct message *message)
{
    CHECK_OK(QMP_wait(message->handle));
    for (size_t i = 0; i < message->length; i++) {
        CHECK_EQUAL(message->bytes[i], byte_of(message, i));
        if (rank == message->receiver)
            message->bytes[i] = 0;
    }
}

static void destroy(struct message *message)
{
    QMP_free_msghandle(message->handle);
    free(message->bytes);
}

/* For all ranks. Only the two take part. */
static void pass(int sender, int receiver, size_t length)
{
    if (rank != sender && rank != receiver)
        return;
    struct message message = declare(sender, receiver, length);

    CHECK_OK(QMP_start(message.handle));
    finish(&message);
    destroy(&message);
}

static void poll_for(double seconds)
{
    QMP_msghandle_t nothing = QMP_declare_multiple(NULL, 0);

    for (double end = QMP_time() + seconds; QMP_time() < end; test_sleep(1000))
        QMP_is_complete(nothing);
    QMP_free_msghandle(nothing);
}

static uint64_t open_connections(void)
{
    return counter("connections") - counter("disconnections");
}

/* As QIO writes a file. */
TEST(one_rank_gathers_from_all)
{
    for (int round = 0; round < 2; round++) {
        for (int peer = 1; peer < ranks; peer++) {
            pass(0, peer, SHORT);
            pass(peer, 0, LONG);
        }
    }
    CHECK(rank != 0 || open_connections() < (uint64_t)ranks - 1);
}

/* The handles repeat, so their work requests outlive many queue pairs. */
TEST(all_ranks_exchange_long_blocks_with_all)
{
    struct message *messages = test_allocate(2 * (size_t)ranks * sizeof *messages);
    int count = 0;

    for (int distance = 1; distance < ranks; distance++) {
        messages[count++] = declare((rank + ranks - distance) % ranks, rank, LONG);
        messages[count++] = declare(rank, (rank + distance) % ranks, LONG);
    }
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < count; i++)
            CHECK_OK(QMP_start(messages[i].handle));
        for (int i = 0; i < count; i++)
            finish(&messages[i]);
    }
    CHECK(counter("disconnections") > 0);
    for (int i = 0; i < count; i++)
        destroy(&messages[i]);
    free(messages);
}

/* No peer makes another call until rank 0 has served them all. */
TEST(connections_to_busy_peers_make_room)
{
    for (int peer = 1; peer < ranks; peer++)
        pass(peer, 0, SHORT);
    meet_outside();
    for (int peer = 1; peer < ranks; peer++)
        pass(0, peer, LONG);
    meet_outside();
}

static void lose_the_core(void)
{
    test_sleep(100000);
}

static void go_on(void)
{
}

/* Each peer has found its connection open, but posts the packet only after the close has begun. */
TEST(a_packet_that_crosses_a_close_arrives)
{
    for (int round = 0; round < 2; round++) {
        if (rank != 0 && round == 1)
            inject_around_next_packet(lose_the_core, go_on);
        for (int peer = 1; peer < ranks; peer++)
            pass(peer, 0, SHORT);
    }
}

/* Both sides have asked for connections that the peers are too busy to finish. */
TEST(unanswered_requests_make_room)
{
    struct message *messages = test_allocate((size_t)ranks * sizeof *messages);
    int last = ranks - 1;

    meet_outside();
    for (int peer = 1; peer < last; peer++)
        if (rank == 0 || rank == peer)
            CHECK_OK(QMP_start((messages[peer] = declare(0, peer, SHORT)).handle));
    poll_for(rank % 2 ? 0.02 : 0);
    meet_outside();
    poll_for(rank == 0 ? 0.2 : 0);
    meet_outside();
    pass(last, 0, LONG);
    meet_outside();
    for (int peer = 1; peer < last; peer++) {
        if (rank == 0 || rank == peer) {
            finish(&messages[peer]);
            destroy(&messages[peer]);
        }
    }
    free(messages);
}

/* It ends the job. Rank 0 has more peers to ask than it may at once, so some always wait. */
TEST(lost_paths_are_named_while_others_wait_for_room)
{
    meet_outside();
    if (rank == 0) {
        setenv("TEST_ADAPTER", "no_arp", 1);
        for (int peer = 1; peer < ranks; peer++)
            CHECK_OK(QMP_start(declare(0, peer, SHORT).handle));
    }
    poll_for(3600);
}

/* With a patience of 6 seconds, which ends while the fourth error waits for rank 0. */
TEST(a_path_that_comes_back_while_the_rank_is_away_is_used)
{
    struct message *messages = test_allocate((size_t)ranks * sizeof *messages);

    meet_outside();
    if (rank == 0) {
        setenv("TEST_ADAPTER", "no_arp", 1);
        for (int peer = 1; peer < ranks; peer++)
            CHECK_OK(QMP_start((messages[peer] = declare(0, peer, SHORT)).handle));
        poll_for(3.5);
        unsetenv("TEST_ADAPTER");
        sleep(3);
        poll_for(0.1);
    }
    meet_outside();
    if (rank != 0)
        pass(0, rank, SHORT);
    for (int peer = 1; rank == 0 && peer < ranks; peer++) {
        finish(&messages[peer]);
        destroy(&messages[peer]);
    }
    free(messages);
}

TEST(neighbours_do_without_a_second_queue_pair_that_finds_no_path)
{
    setenv("TEST_ADAPTER", "no_arp", 1);
    struct ring_pair pair = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, LONG),
                                              buffer_create(POOL, CONTIGUOUS, LONG));

    /* Long enough for a patience of one second to end. */
    for (int round = 0; round < 10; round++) {
        ring_pair_run(&pair, RECEIVER_FIRST);
        poll_for(0.2);
    }
    ring_pair_free(&pair);
}

/* Every other rank is away for longer than an unanswered request may hold its room. */
TEST(peers_that_seldom_poll_get_their_turn)
{
    struct message *messages = test_allocate((size_t)ranks * sizeof *messages);

    meet_outside();
    for (int peer = 1; peer < ranks; peer++)
        if (rank == 0 || rank == peer)
            CHECK_OK(QMP_start((messages[peer] = declare(peer, 0, SHORT)).handle));
    for (int peer = 1; peer < ranks; peer++) {
        if (rank != 0 && rank != peer)
            continue;
        while (!QMP_is_complete(messages[peer].handle))
            test_sleep(rank == 0 ? 1000 : 1500000);
        finish(&messages[peer]);
        destroy(&messages[peer]);
    }
    meet_outside();
    free(messages);
}

/* More than a connection has credits for. */
enum { TRANSFERS = 40, TRANSFER_BYTES = 12 * KIB };

static void start_transfers(struct message messages[TRANSFERS], double pause)
{
    for (int i = 0; i < TRANSFERS; i++) {
        CHECK_OK(QMP_start(messages[i].handle));
        poll_for(pause);
    }
}

/* Each peer in turn leaves QMP in the middle of its messages, until rank 0 has served them all. */
static void leave_transfers_unfinished(bool root_sends, bool root_is_first)
{
    size_t count = (size_t)ranks * TRANSFERS;
    struct message *messages = test_allocate(count * sizeof *messages);
    QMP_mem_t *block = QMP_allocate_memory(count * TRANSFER_BYTES);
    char *bytes = QMP_get_memory_pointer(block);

    for (int peer = 1; peer < ranks; peer++) {
        struct message *own = messages + (ptrdiff_t)peer * TRANSFERS;
        bool takes_part = rank == 0 || rank == peer, is_first = (rank == 0) == root_is_first;

        pass(0, peer, SHORT);
        pass(peer, 0, SHORT);
        for (int i = 0; takes_part && i < TRANSFERS; i++)
            own[i] = declare_in(bytes + (own + i - messages) * TRANSFER_BYTES,
                                root_sends ? 0 : peer, root_sends ? peer : 0, TRANSFER_BYTES);
        if (takes_part && is_first)
            start_transfers(own, 0.002); /* so that each is announced */
        poll_for(takes_part ? (is_first ? 0.05 : 0.2) : 0);
        meet_outside();
        if (takes_part && !is_first)
            start_transfers(own, 0);
        meet_outside();
    }
    for (size_t i = 0; i < count; i++) {
        if (messages[i].handle) {
            finish(&messages[i]);
            QMP_free_msghandle(messages[i].handle);
        }
    }
    QMP_free_memory(block);
    free(messages);
}

TEST(gets_that_the_peer_does_not_poll_make_room)
{
    leave_transfers_unfinished(true, true);
}

TEST(puts_that_wait_for_credits_make_room)
{
    leave_transfers_unfinished(true, false);
}

TEST(puts_that_the_peer_has_left_make_room)
{
    leave_transfers_unfinished(false, true);
}

/* The others have needed all their room for each other. No launcher tells them. */
TEST(the_last_rank_dies_after_its_peers_have_moved_on)
{
    int last = ranks - 1;

    for (int round = 0; round < 2; round++)
        for (int sender = 0; sender < last; sender++)
            for (int receiver = 0; receiver < last; receiver++)
                if (sender != receiver)
                    pass(sender, receiver, SHORT);
    meet_outside();
    if (rank == last)
        raise(SIGKILL);
    for (;;)
        poll_for(1);
}

/* The strict layer fails a packet that finds no receive. */
TEST(all_peers_may_use_their_credits_while_a_rank_is_busy)
{
    enum { BURST = 40 };
    struct message messages[BURST];

    for (int peer = 1; peer < ranks; peer++)
        pass(peer, 0, SHORT);
    meet_outside();
    for (int i = 0; rank != 0 && i < BURST; i++) {
        CHECK_OK(QMP_start((messages[i] = declare(rank, 0, SHORT)).handle));
        QMP_is_complete(messages[i].handle);
    }
    meet_outside();
    for (int i = 0; rank != 0 && i < BURST; i++) {
        finish(&messages[i]);
        destroy(&messages[i]);
    }
    for (int i = 0; rank == 0 && i < (ranks - 1) * BURST; i++)
        pass(1 + i / BURST, 0, SHORT);
}

/* Many ranks that wait in QMP would take the cores from those that have work. */
static const char *wake_file(int sleeper)
{
    static char path[64];

    snprintf(path, sizeof path, "/dev/shm/qmp-test-%d-wake-%d", (int)getppid(), sleeper);
    return path;
}

static void sleep_until_woken(void)
{
    while (unlink(wake_file(rank)) != 0)
        test_sleep(20000);
}

static void wake(int sleeper)
{
    while (symlink("now", wake_file(sleeper)) != 0)
        test_sleep(1000);
}

/* For all ranks. */
static void wake_from(int first)
{
    if (rank >= first)
        sleep_until_woken();
    for (int peer = first; rank == 0 && peer < ranks; peer++)
        wake(peer);
}

/* Without back-off, each rank would send 200 requests. */
TEST(many_ranks_that_ask_a_busy_one_send_few_datagrams)
{
    enum { BUSY_SECONDS = 2 };
    uint64_t datagrams = inject_datagram_count();
    double start = QMP_time();

    if (rank == 0)
        test_sleep(BUSY_SECONDS * 1000000L);
    if (rank != 0) {
        struct message message = declare(rank, 0, SHORT);

        CHECK_OK(QMP_start(message.handle));
        while (!QMP_is_complete(message.handle))
            test_sleep(10000);
        destroy(&message);
    }
    for (int peer = 1; rank == 0 && peer < ranks; peer++)
        pass(peer, 0, SHORT);
    /* Intervals double up to a second, and a slow handshake may take two more series of them. */
    double allowed = ranks * (3 * 8 + QMP_time() - start);

    datagrams = inject_datagram_count() - datagrams;
    wake_from(1);
    CHECK_OK(QMP_sum_uint64_t(&datagrams));
    CHECK(rank != 0 || (datagrams >= (uint64_t)ranks && (double)datagrams <= allowed));
}

static void pass_with_each_in_turn(size_t length, int times_with_last)
{
    for (int peer = 2; peer < ranks; peer++) {
        if (rank == 0)
            wake(peer);
        if (rank == peer)
            sleep_until_woken();
        for (int i = 0; i < (peer == ranks - 1 ? times_with_last : 1); i++)
            pass(peer, 0, length);
    }
}

/* Rank 0 sends to rank 1 until it has no more than so many connections. */
static void keep_busy(uint64_t connections)
{
    int goes_on = rank <= 1;
    QMP_msgmem_t msgmem = QMP_declare_msgmem(&goes_on, sizeof goes_on);

    for (double end = QMP_time() + 60; goes_on; poll_for(0.02)) {
        QMP_msghandle_t handle =
            rank == 0 ? QMP_declare_send_to(msgmem, 1, 0) : QMP_declare_receive_from(msgmem, 0, 0);

        CHECK(QMP_time() < end);
        goes_on = open_connections() > connections;
        CHECK_OK(QMP_start(handle));
        while (!QMP_is_complete(handle))
            test_sleep(10000);
        QMP_free_msghandle(handle);
    }
    QMP_free_msgmem(msgmem);
}

/* For more than 50 ranks. The last becomes a neighbour. */
TEST(idle_connections_are_closed_only_while_others_are_busy)
{
    enum { STAYING = 48, IDLE_SECONDS = 5 };

    pass_with_each_in_turn(LONG, 20);
    if (rank == 0) {
        poll_for(0.5);
        uint64_t before = open_connections();

        poll_for(IDLE_SECONDS + 0.5);
        CHECK_EQUAL(open_connections(), before);
        wake(1);
    }
    if (rank == 1)
        sleep_until_woken();
    keep_busy(STAYING + 1);
    poll_for(rank == 0 ? 0.3 : 0);
    CHECK(rank != 0 || open_connections() == STAYING + 1);
    pass_with_each_in_turn(SHORT, 1);
    CHECK(rank != ranks - 1 || counter("disconnections") == 0);
    wake_from(1);
}
