#include "coll/step.h"
#include "core/job.h"
#include "core/lock.h"
#include "core/parked.h"

#include <qmp.h>

static const char *collective_name(uint8_t tag)
{
    static const char *const names[COLLECTIVES] = {
        [COLLECTIVE_BARRIER] = "QMP_barrier",
        [COLLECTIVE_BROADCAST] = "QMP_broadcast",
        [COLLECTIVE_ALLGATHER] = "QMP_comm_allgather",
        [COLLECTIVE_ALLTOALL] = "QMP_comm_alltoall",
        [COLLECTIVE_SPLIT] = "QMP_comm_split",
        [COLLECTIVE_FINALIZE] = "QMP_finalize_msg_passing",
        [COLLECTIVE_SUM_INT] = "QMP_sum_int",
        [COLLECTIVE_SUM_UINT64] = "QMP_sum_uint64_t",
        [COLLECTIVE_SUM_FLOAT] = "QMP_sum_float_array",
        [COLLECTIVE_SUM_DOUBLE] = "QMP_sum_double, its array form or QMP_sum_float",
        [COLLECTIVE_SUM_LONG_DOUBLE] = "a sum in extended precision",
        [COLLECTIVE_MAX_FLOAT] = "QMP_max_float",
        [COLLECTIVE_MAX_DOUBLE] = "QMP_max_double",
        [COLLECTIVE_MIN_FLOAT] = "QMP_min_float",
        [COLLECTIVE_MIN_DOUBLE] = "QMP_min_double",
        [COLLECTIVE_XOR_ULONG] = "QMP_xor_ulong",
        [COLLECTIVE_BINARY_REDUCTION] = "QMP_binary_reduction",
        [COLLECTIVE_DECLARED_SUM] = "QMP_start of a declared sum",
        [COLLECTIVE_PROPOSAL] = "QMP_propose_topology",
    };
    unsigned collective = tag % TAG_IN_PIECES;

    return collective < COLLECTIVES && names[collective] ? names[collective] : "an unknown call";
}

void collective_out_of_memory(uint8_t tag)
{
    fatal(QMP_NOMEM_ERR, "out of memory in %s", collective_name(tag));
}

static _Noreturn void report_other_call(uint8_t own_tag, const struct peer *peer, uint8_t its_tag)
{
    fatal(QMP_BAD_MESSAGE, "rank %d is in %s, but rank %d on %s has called %s", job.rank,
          collective_name(own_tag), peer->rank, peer->host, collective_name(its_tag));
}

void collective_mismatch(const struct message *receive)
{
    const struct peer *peer = receive->peer;

    if (receive->tag % TAG_IN_PIECES != receive->refused_tag % TAG_IN_PIECES)
        report_other_call(receive->tag, peer, receive->refused_tag);
    fatal(QMP_MEMSIZE_ERR,
          "rank %d and rank %d on %s have called %s with different lengths: %zu bytes came where "
          "%zu were due",
          job.rank, peer->rank, peer->host, collective_name(receive->tag), receive->refused_bytes,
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
    for (const struct peer *peer = peers.all; peer; peer = peer->next) {
        for (const struct channel *each = peer->channels; each; each = each->next) {
            const struct lane *lane = &each->lanes[LANE_COLLECTIVE];
            const struct frame *last = last_arrival(lane);

            if (each->comm_id != COMM_ID_OF_EVERYONE && last &&
                !serial_before(last->number, lane->next_receive))
                report_other_call(COLLECTIVE_FINALIZE, peer, last->tag);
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
        report_other_call(receive->tag, receive->peer, last->tag);
}

/* The program's function may take long, or call us, so it runs without the lock. */
static NOINLINE void compute_whole(const struct step *step, const struct reduction *reduction)
{
    lock_release();
    if (step->action == STEP_COMBINE_HIGHER) {
        reduction->combine_whole(step->target, step->receive.start);
    } else {
        reduction->combine_whole(step->receive.start, step->target);
        memcpy(step->target, step->receive.start, step->receive.bytes);
    }
    lock_acquire();
}

void step_compute(const struct step *step, const struct reduction *reduction)
{
    if (step->action == STEP_KEEP || !step->receive.bytes)
        return;
    if (unlikely(reduction->combine_whole))
        compute_whole(step, reduction);
    else if (step->action == STEP_COMBINE_LOWER)
        reduction->combine(step->target, step->receive.start, step->target, step->receive.bytes);
    else
        reduction->combine(step->target, step->target, step->receive.start, step->receive.bytes);
}

void schedule_run(const struct schedule *schedule)
{
    for (size_t i = 0; i < schedule->step_count; i++) {
        struct step_messages running;

        step_start(&running, schedule->comm, schedule->tag, &schedule->steps[i]);
        step_finish(&running);
        if (schedule->reduction)
            step_compute(&schedule->steps[i], schedule->reduction);
    }
}
