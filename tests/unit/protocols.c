/* States of the protocols that no program can bring about at will, in a job of one rank. */
#include "accel/accel.h"
#include "base/clock.h"
#include "check.h"
#include "init/init.h"
#include "match/budget.h"
#include "proto/copy_queue.h"
#include "proto/eager.h"
#include "proto/rndv.h"

static struct comm *begin_job(void)
{
    struct errmsg err;

    job = (struct job){.size = 1, .iface_count = 1};
    progress_handlers = all_handlers;
    job.ifaces[0] = self_transport.open(&(struct iface_params){&job.settings}, &err);
    CHECK(job.ifaces[0] && peers_open(&err));
    return comm_create(COMM_ID_OF_EVERYONE, 0, 1, NULL);
}

static void end_job(void)
{
    job_end_requests();
    segments_deregister();
    self_transport.close(job.ifaces[0]);
    job = (struct job){0};
}

static void run_until_quiet(void)
{
    peers_flush();
    while (progress() || !progress_is_quiet())
        continue;
}

static struct handle *declare(struct comm *comm, bool is_send, void *data, size_t bytes)
{
    struct request_params params = request_params(comm, 0, MATCH_PLAIN, is_send);
    struct layout layout = layout_contiguous(data, bytes);

    return handle_create(&params, &layout);
}

/* On UCX a put can overtake its RTS, which then comes when the message is over. */
TEST(a_stale_rts_for_a_freed_communicator_is_not_counted_at_finalize)
{
    begin_job();
    struct rndv_hdr rts = {{FRAME_RTS, .length = sizeof rts - sizeof rts.frame, .seq = FIRST_SERIAL,
                            .match_id = comm_id(0, 9) + MATCH_PLAIN},
                           MIB};

    memcpy(packet_add(peer_of(0), rts.frame), &rts.bytes, rts.frame.length);
    run_until_quiet();
    CHECK_EQUAL(job.in_flight, 0);
    end_job();
}

TEST(an_rts_that_is_dropped_is_counted_once)
{
    static char data[100 * KIB];

    for (int is_unexpected = false; is_unexpected <= true; is_unexpected++) {
        struct comm *comm = begin_job();
        struct handle *send = declare(comm, true, data, sizeof data);

        handle_start(send);
        CHECK_EQUAL(job.in_flight, 1);
        if (is_unexpected)
            run_until_quiet();
        handle_free(send);
        comm_drop(comm);
        run_until_quiet();
        CHECK_EQUAL(job.in_flight, 0);
        handles_tick(0);
        CHECK(!comm_find(COMM_ID_OF_EVERYONE));
        end_job();
    }
}

static bool count_call(struct hook *hook);

static struct hook counted = HOOK_AT(counted, count_call);
static int calls;

static bool count_call(UNUSED struct hook *hook)
{
    return ++calls;
}

/* GPUs, declared sums and full connections all ask for the progress loop in this way. */
TEST(short_polls_stop_while_a_hook_is_active_and_then_come_back)
{
    struct list item;

    begin_job();
    hook_enqueue(&counted, &item);
    progress_turn();
    progress_turn();
    CHECK(calls == 2 && hooks.short_polls == 0 && !progress_is_quiet());
    list_remove(&item);
    progress_turn();
    CHECK(hooks.short_polls > 0);
    hook_wake(&counted);
    CHECK_EQUAL(hooks.short_polls, 0);
    progress_turn();
    progress_turn();
    CHECK(calls == 4 && hooks.short_polls > 0 && progress_is_quiet());
    end_job();
}

TEST(a_protocol_is_chosen_by_the_length_and_by_what_the_transport_can_do)
{
    static char data[100 * KIB];
    struct transport only_packets = self_transport;
    struct comm *comm = begin_job();

    CHECK(declare(comm, true, data, 512)->first->proto == &eager_proto);
    CHECK(declare(comm, true, data, 513)->first->proto == &rndv_shm_proto);
    end_job();
    comm = begin_job();
    only_packets.map = NULL;
    only_packets.register_memory = NULL;
    job.ifaces[0]->transport = &only_packets;
    CHECK(declare(comm, true, data, 16 * KIB)->first->proto == &eager_fallback_proto);
    CHECK(declare(comm, true, data, 16 * KIB + 1)->first->proto == &rndv_frag_proto);
    CHECK(declare(comm, false, data, 513)->first->proto == &rndv_frag_proto);
    end_job();
}

/* Each pass delivers one packet, so it takes the handshake one step further. */
TEST(a_rendezvous_in_fragments_goes_through_its_states)
{
    static char from[100 * KIB], to[sizeof from];
    struct transport only_packets = self_transport;
    struct comm *comm = begin_job();

    only_packets.map = NULL;
    only_packets.register_memory = NULL;
    job.ifaces[0]->transport = &only_packets;
    struct handle *send = declare(comm, true, from, sizeof from);
    struct handle *recv = declare(comm, false, to, sizeof to);

    from[sizeof from - 1] = 7;
    handle_start(recv);
    handle_start(send);
    CHECK(send->first->state == RNDV_RTS_SENT && recv->first->state == REQUEST_POSTED);
    progress();
    CHECK(send->first->state == RNDV_RTS_SENT && recv->first->state == RNDV_CTS_SENT);
    progress();
    CHECK(send->first->state == RNDV_FRAGMENTING && recv->first->state == RNDV_CTS_SENT);
    run_until_quiet();
    CHECK(send->first->state == REQUEST_IDLE && recv->first->state == REQUEST_IDLE);
    CHECK(to[sizeof to - 1] == 7 && job.in_flight == 0);
    end_job();
}

enum { FACE_BYTES = 24 * KIB, FACE_CLASS = 2 };

/* Moves faces with the costs held fixed, and returns how many of them their sender has copied. */
static int count_puts(struct comm *comm, int faces, uint32_t get_cost, uint32_t put_cost)
{
    static char from[FACE_BYTES], to[FACE_BYTES + 1];
    struct put_class *class = &peer_of(0)->put_classes[FACE_CLASS];
    int puts = 0;

    for (int i = 0; i < faces; i++) {
        struct handle *send = declare(comm, true, from, FACE_BYTES);
        struct handle *recv = declare(comm, false, to, sizeof to);

        class->get_cost = get_cost;
        class->put_cost = put_cost;
        memset(from, i + 1, sizeof from);
        to[FACE_BYTES] = 7;
        /* Each way in each order. */
        if (i % 3 == 0) {
            handle_start(send);
            run_until_quiet();
        }
        handle_start(recv);
        puts += recv->first->state == RNDV_CTS_SENT;
        if (i % 3 == 1)
            run_until_quiet();
        if (i % 3)
            handle_start(send);
        run_until_quiet();
        CHECK(!send->completion.pending && !recv->completion.pending && job.in_flight == 0);
        CHECK(memcmp(from, to, sizeof from) == 0 && to[FACE_BYTES] == 7);
        handle_free(send);
        handle_free(recv);
    }
    return puts;
}

TEST(the_side_that_copies_faster_does_so_but_for_one_face_in_128)
{
    struct comm *comm = begin_job();

    job.ifaces[0]->capabilities.put_bytes = 256 * KIB;
    CHECK_EQUAL(count_puts(comm, 128, 1000, 0), 7);
    CHECK_EQUAL(count_puts(comm, 384, 1000, 900), 3);
    CHECK_EQUAL(count_puts(comm, 384, 1000, 700), 384 - 3);
    end_job();
}

TEST(both_ways_of_copying_are_timed)
{
    struct comm *comm = begin_job();
    const struct put_class *class = &peer_of(0)->put_classes[FACE_CLASS];

    job.ifaces[0]->capabilities.put_bytes = 256 * KIB;
    CHECK(count_puts(comm, 1, 0, 0) == 0 && class->get_cost && !class->put_cost);
    CHECK(count_puts(comm, 1, 0, 0) == 1 && !class->get_cost && class->put_cost);
    end_job();
}

/* A get needs no call by the sender. With checksums, no CTS may come early. */
TEST(no_put_is_asked_for_by_a_rank_that_only_receives_or_where_no_cts_may_come_early)
{
    static char to[FACE_BYTES];
    struct comm *comm = begin_job();

    job.ifaces[0]->capabilities.put_bytes = 256 * KIB;
    declare(comm, true, to, sizeof to); /* which is never started */
    for (int i = 0; i < 10; i++) {
        struct handle *recv = declare(comm, false, to, sizeof to);

        handle_start(recv);
        CHECK_EQUAL(recv->first->state, REQUEST_POSTED);
    }
    end_job();
    comm = begin_job();
    CHECK_EQUAL(job.ifaces[0]->capabilities.put_bytes, SIZE_MAX);
    CHECK_EQUAL(count_puts(comm, 10, 1000, 100), 0);
    end_job();
}

static void ignore_work(UNUSED size_t queue)
{
}

/* As when the first thread could not be started, and a later call on a stream tries again. */
TEST(copies_are_offloaded_after_a_second_start_of_the_threads)
{
    enum { COPIES = 3 };
    static char from[COPIES][32 * KIB], to[COPIES][32 * KIB];
    struct comm *comm = begin_job();

    copy_queues_open(1, ignore_work);
    copy_queues_open(1, ignore_work);
    for (size_t i = 0; i < COPIES; i++) {
        memset(from[i], (int)i + 1, sizeof from[i]);
        handle_start(declare(comm, false, to[i], sizeof to[i]));
        handle_start(declare(comm, true, from[i], sizeof from[i]));
    }
    copy_queue_is_offloading = true;
    progress();
    copy_queue_is_offloading = false;
    CHECK_EQUAL(copy_queue_run_batch(0), COPIES);
    CHECK(memcmp(from, to, sizeof to) == 0);
    CHECK(progress() && list_is_empty(&hooks.active));
    end_job();
}

static size_t registrations;
static bool is_short_of_memory;

static struct region *register_unless_short(struct iface *iface, const struct memory_range *range,
                                            unsigned access)
{
    registrations++;
    return is_short_of_memory ? NULL : self_transport.register_memory(iface, range, access);
}

TEST(a_segment_is_registered_after_a_passing_shortage_and_seldom_tried_during_one)
{
    static const size_t shortages[] = {1, 10, 100000};
    struct transport transport = self_transport;

    begin_job();
    transport.register_memory = register_unless_short;
    job.ifaces[0]->transport = &transport;
    for (size_t i = 0; i < COUNT_OF(shortages); i++) {
        struct segment segment[] = {{.range.file = -1}};

        registrations = 0;
        is_short_of_memory = true;
        for (size_t request = 0; request < shortages[i]; request++)
            CHECK(!segment_region(segment, job.ifaces[0]));
        CHECK(registrations <= 11 + shortages[i] / 1000);
        is_short_of_memory = false;
        for (size_t delay = 0; !segment_region(segment, job.ifaces[0]); delay++)
            CHECK(delay < min_size(shortages[i] - 1, 1024));
        region_set_clear(&segment->regions);
    }
    end_job();
}

/* One wait of a sender, which then passes. */
static int warnings_in_a_wait_of(unsigned seconds)
{
    char log[16384];
    int lines = 0;

    stderr_capture();
    while (seconds--) {
        budget_note_blocked(peer_of(0));
        budget_tick(SECOND);
    }
    budget_tick(SECOND);
    stderr_take(log, sizeof log);
    stderr_restore();
    for (const char *each = log; *each; each++)
        lines += *each == '\n';
    return lines;
}

TEST(a_passing_wait_on_the_budget_does_not_use_up_the_warning)
{
    begin_job();
    CHECK_EQUAL(warnings_in_a_wait_of(1), 0);
    CHECK_EQUAL(warnings_in_a_wait_of(30), 1);
    CHECK_EQUAL(warnings_in_a_wait_of(7), 0);
    CHECK_EQUAL(warnings_in_a_wait_of(8), 1);
    CHECK_EQUAL(warnings_in_a_wait_of(30), 1);
    end_job();
}
