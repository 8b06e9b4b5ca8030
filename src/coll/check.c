/* What goes wrong in collectives: ranks that disagree, and ranks that stay away. */
#include "base/clock.h"
#include "coll/step.h"
#include "diag/stall.h"
#include "job/job.h"
#include "match/unexpected.h"

#include <qmp.h>

#define WAIT_BEFORE_DECLARING SECOND

void collective_out_of_memory(uint8_t tag)
{
    fatal(QMP_NOMEM_ERR, "out of memory in %s", call_name(tag));
}

void collective_mismatch(const struct message *receive)
{
    const struct peer *peer = receive->peer;

    if (receive->tag % TAG_IN_PIECES != receive->refused_tag % TAG_IN_PIECES)
        call_report_other(receive->tag, peer, receive->refused_tag);
    fatal(QMP_MEMSIZE_ERR,
          "rank %d and rank %d on %s have called %s with different lengths: %zu bytes came where "
          "%zu were due",
          job.rank, peer->rank, peer->host, call_name(receive->tag), receive->refused_bytes,
          receive->layout.bytes);
}

/* NULL if nothing is parked on the lane. */
static const struct frame *last_arrival(const struct lane *lane)
{
    if (list_is_empty(&lane->arrivals))
        return NULL;
    return container_of(lane->arrivals.previous, struct parked, ticket.node)->frame;
}

/* A peer may have begun a collective that this rank, being in finalize, never will. */
static void check_for_stragglers(void)
{
    list_for_each(comm, &comms) {
        list_for_each(node, &container_of(comm, struct comm, in_job)->channels) {
            const struct channel *each = container_of(node, struct channel, in_comm);
            const struct lane *lane = &each->lanes[LANE_COLLECTIVE];
            const struct frame *last = last_arrival(lane);

            if (each->comm_id != COMM_ID_OF_EVERYONE && last &&
                !serial_before(last->number, lane->next_receive))
                call_report_other(COLLECTIVE_FINALIZE, each->peer, last->tag);
        }
    }
}

/* Finalize has a communicator of its own. A peer's frames come in order, so nothing follows it. */
void collective_check_for_desertion(const struct message *receive)
{
    if (receive->tag == COLLECTIVE_FINALIZE)
        check_for_stragglers();
    const struct lane *final = lane_of(receive->peer, COMM_ID_OF_EVERYONE + LANE_COLLECTIVE);
    const struct frame *last = final && final != receive->lane ? last_arrival(final) : NULL;

    if (receive->state == MESSAGE_POSTED && last && last->tag == COLLECTIVE_FINALIZE)
        call_report_other(receive->tag, receive->peer, last->tag);
}

static bool is_pending(const struct message *message)
{
    return message && message->state != MESSAGE_IDLE;
}

/* A rank in init is not computing. The second more lets verbs say which addresses it has tried. */
static void check_patience(const struct peer *peer)
{
    if (vigil.quiet > (uint64_t)(job.settings.verbs_patience + 1) * SECOND)
        fatal(QMP_CH_TIMEOUT,
              "rank %d on %s has heard nothing from rank %d on %s over %s (%s) for %d seconds in "
              "QMP_init_msg_passing. That rank, or one that it waits for, has died or cannot be "
              "reached; qmp-info tries each neighbour, and QMP_VERBS_PATIENCE sets the time",
              job.rank, host_name(), peer->rank, peer->host, peer->transport->name,
              peer->conn->iface->device, (int)job.settings.verbs_patience);
}

static bool is_posted(const struct message *receive)
{
    return receive && receive->state == MESSAGE_POSTED;
}

/* By the step's own clock, so that another thread's messages do not put it off. */
static void declare_when_due(struct step_messages *step, const struct comm *comm)
{
    uint64_t now = clock_now();

    if (!step->declaration_time)
        step->declaration_time = now + WAIT_BEFORE_DECLARING;
    if (now < step->declaration_time)
        return;
    if ((!is_pending(step->send) || call_declare(comm, step->send->peer, false)) &&
        (!is_pending(step->receive) ||
         call_declare(comm, step->receive->peer, is_posted(step->receive))))
        step->declaration_time = UINT64_MAX;
    peers_flush();
}

void collective_keep_watch(struct step_messages *step)
{
    const struct message *awaited = is_pending(step->receive) ? step->receive : step->send;

    if (step->receive)
        collective_check_for_desertion(step->receive);
    if (!awaited)
        return;
    const struct comm *comm = lane_channel(awaited->lane)->comm;

    declare_when_due(step, comm);
    if (is_posted(step->receive))
        call_check_for_deadlock(comm, step->receive->peer);
    if (awaited->tag == COLLECTIVE_INIT)
        check_patience(awaited->peer);
    if (vigil.owes_report)
        stall_report_collective(step->send, step->receive);
}
