#include "coll/schedule.h"

#include "core/job.h"
#include "core/progress.h"
#include "core/protocol.h"

#include <qmp.h>

static const char *collective_name(uint8_t tag)
{
    static const char *const names[COLLECTIVES] = {
        [COLLECTIVE_BARRIER] = "QMP_barrier",
        [COLLECTIVE_BROADCAST] = "QMP_broadcast",
        [COLLECTIVE_SUM_DOUBLE] = "QMP_sum_double or QMP_sum_double_array",
        [COLLECTIVE_FINALIZE] = "QMP_finalize_msg_passing",
    };
    unsigned collective = tag % TAG_IN_PIECES;

    return collective < COLLECTIVES && names[collective] ? names[collective] : "an unknown call";
}

static COLD _Noreturn void report_mismatch(const struct message *receive)
{
    const struct peer *peer = receive->peer;

    if (receive->tag % TAG_IN_PIECES != receive->refused_tag % TAG_IN_PIECES)
        fatal(QMP_BAD_MESSAGE, "rank %d is in %s, but rank %d on %s has called %s", job.rank,
              collective_name(receive->tag), peer->rank, peer->host,
              collective_name(receive->refused_tag));
    fatal(QMP_MEMSIZE_ERR,
          "rank %d and rank %d on %s have called %s with different lengths: %zu bytes came where "
          "%zu were due",
          job.rank, peer->rank, peer->host, collective_name(receive->tag), receive->refused_bytes,
          receive->layout.bytes);
}

static inline struct message *start_part(const struct schedule *schedule, int rank, bool is_send,
                                         struct span data, struct completion *completion)
{
    if (rank == NOBODY)
        return NULL;
    struct message_request request = {schedule->comm, rank, LANE_COLLECTIVE, is_send,
                                      schedule->tag};
    struct layout layout = layout_contiguous(data.start, data.bytes);
    struct message *message = message_create(&request, &layout, completion);

    if (unlikely(!message))
        fatal(QMP_NOMEM_ERR, "out of memory in %s", collective_name(schedule->tag));
    completion->pending++;
    message_start(message);
    peers_flush();
    return message;
}

static inline void compute(const struct reduction *reduction, const struct step *step)
{
    if (step->action == STEP_COMBINE_LOWER)
        reduction->combine(step->target, step->receive.start, step->target, step->receive.bytes);
    else if (step->action == STEP_COMBINE_HIGHER)
        reduction->combine(step->target, step->target, step->receive.start, step->receive.bytes);
}

/* The send goes first: the receive is then set up while the data is in flight. */
static inline void run_step(const struct schedule *schedule, const struct step *step)
{
    struct completion completion = {0};
    struct message *send = start_part(schedule, step->to, true, step->send, &completion);
    struct message *receive = start_part(schedule, step->from, false, step->receive, &completion);

    while (completion.pending && !completion.refused)
        progress_turn();
    if (unlikely(completion.refused))
        report_mismatch(completion.refused);
    if (send)
        message_destroy(send);
    if (receive)
        message_destroy(receive);
    if (schedule->reduction)
        compute(schedule->reduction, step);
}

void schedule_run(const struct schedule *schedule)
{
    for (size_t i = 0; i < schedule->step_count; i++)
        run_step(schedule, &schedule->steps[i]);
}
