/* States of the core that no program can bring about at will, in a job of one rank. */
#include "accel/progress.h"
#include "base/clock.h"
#include "check.h"
#include "handle/handle.h"
#include "match/budget.h"
#include "mem/segment.h"
#include "proto/copy_queue.h"
#include "self/self.h"

static struct comm *begin_job(void)
{
    struct errmsg err;

    job = (struct job){.size = 1, .iface_count = 1};
    job.ifaces[0] = self_transport.open(&(struct iface_params){&job.settings}, &err);
    CHECK(job.ifaces[0] && peers_open(&err));
    return comm_create(COMM_ID_OF_EVERYONE, 0, 1, NULL);
}

static void end_job(void)
{
    handles_close();
    comms_close();
    peers_close();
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

/* On UCX a put can overtake its offer, which then comes when the message is over. */
TEST(a_stale_offer_for_a_freed_communicator_is_not_counted_at_finalize)
{
    begin_job();
    struct announcement_head *offer =
        peer_add_frame(peer_of(0), (struct frame){FRAME_OFFER, TAG_PROGRAM, sizeof *offer,
                                                  FIRST_SERIAL, comm_id(0, 9) + LANE_PLAIN});

    *offer = (struct announcement_head){.bytes = MIB};
    run_until_quiet();
    CHECK_EQUAL(job.unsettled, 0);
    end_job();
}

TEST(an_offer_that_is_dismissed_is_counted_once)
{
    static char data[100 * KIB];
    struct layout layout = layout_contiguous(data, sizeof data);

    for (int is_parked = false; is_parked <= true; is_parked++) {
        struct comm *comm = begin_job();
        struct handle *send =
            handle_create(&(struct message_request){comm, 0, LANE_PLAIN, true}, &layout);

        handle_start(send);
        CHECK_EQUAL(job.unsettled, 1);
        if (is_parked)
            run_until_quiet();
        handle_free(send);
        comm_drop(comm);
        run_until_quiet();
        CHECK_EQUAL(job.unsettled, 0);
        handles_reap_orphans();
        CHECK(!comm_find(COMM_ID_OF_EVERYONE));
        end_job();
    }
}

TEST(short_receives_go_the_express_way_again_when_no_gpu_is_at_work)
{
    begin_job();
    device_work.has_begun = true;
    progress_turn();
    CHECK(peers.express_polls > 0);
    device_work.has_begun = false;
    end_job();
}

static void ignore_work(UNUSED size_t queue)
{
}

/* As when the first worker could not be started, and a later call on a stream tries again. */
TEST(chores_work_after_a_second_start_of_the_workers)
{
    enum { COPIES = 3 };
    char from[COPIES] = {1, 2, 3}, to[COPIES] = {0};
    struct layout layout = layout_contiguous(to, 1);
    struct message_request request = {begin_job(), 0, LANE_PLAIN, .is_send = true};
    struct vector byte = {0, 1, 1, 0};

    chores_open(1, ignore_work);
    chores_open(1, ignore_work);
    for (size_t i = 0; i < COPIES; i++)
        CHECK(chore_submit(handle_create(&request, &layout)->first,
                           &(struct copy){{&to[i], &byte}, {&from[i], &byte}, 1}, NULL, 1));
    CHECK_EQUAL(chores_run_bundle(0), COPIES);
    CHECK(memcmp(from, to, COPIES) == 0);
    CHECK(chores_advance() && list_is_empty(&chores.running));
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
        budget_keep_watch(SECOND);
    }
    budget_keep_watch(SECOND);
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
