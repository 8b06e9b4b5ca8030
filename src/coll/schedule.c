#include "coll/schedule.h"

#include "base/counters.h"
#include "base/heap.h"
#include "coll/check.h"
#include "job/lock.h"
#include "progress/progress.h"
#include "proto/eager.h"
#include "proto/rndv_rdma.h"
#include "proto/select.h"

enum { TURNS_PER_WATCH = 256 };

static struct request *create_request(struct schedule *schedule, struct step *step)
{
    struct request_params params =
        request_params(schedule->comm, step->rank, MATCH_COLLECTIVE, step->type == STEP_SEND);
    struct layout layout = layout_contiguous(step->data.start, step->data.bytes);

    params.coll_op = schedule->coll_op;
    struct request *request = request_create(&params, &layout, &schedule->completion);

    step->is_short = request && !schedule->has_seqs && eager_declare_short(request);
    return request;
}

static NOINLINE void destroy_requests(struct schedule *schedule)
{
    for (struct request *request; (request = schedule->requests);) {
        schedule->requests = request->next;
        request_destroy(request);
    }
}

static bool is_message(const struct step *step)
{
    return step->type <= STEP_RECV;
}

static bool is_local(const struct step *step)
{
    return step->type >= STEP_REDUCE_LOWER && step->type <= STEP_COPY;
}

void schedule_interleave(struct schedule *schedule, const struct schedule parts[PIPELINE_DEPTH])
{
    const struct step *first_message[PIPELINE_DEPTH] = {NULL};
    ptrdiff_t length = parts->next - parts->steps, end = 0;
    int messages = 0;

    for (ptrdiff_t begin = 0; begin < length; begin = end) {
        int awaited = messages;

        for (messages = 0; end < length && (end == begin || parts->steps[end].type != STEP_WAIT);)
            messages += is_message(&parts->steps[end++]);
        for (size_t i = 0; i < PIPELINE_DEPTH; i++) {
            for (ptrdiff_t j = begin; j < end; j++) {
                struct step step = parts[i].steps[j];

                if (step.type == STEP_WAIT)
                    step = (struct step){
                        STEP_WAIT_FOR,
                        .awaited = {(int)(schedule->next - first_message[i]), awaited}};
                schedule_add(schedule, step);
            }
            first_message[i] = schedule->next - messages;
        }
    }
    schedule_wait(schedule);
}

bool schedule_declare(struct schedule *schedule)
{
    const struct step *built = schedule->steps;
    struct request **end = &schedule->requests;

    schedule_add(schedule, (struct step){STEP_END});
    size_t count = (size_t)(schedule->next - built);

    schedule->is_declared = true;
    if (!(schedule->steps = heap_allocate(count, sizeof *built)))
        return false;
    memcpy(schedule->steps, built, count * sizeof *built);
    for (struct step *step = schedule->steps; step->type != STEP_END; step++) {
        if (!is_message(step))
            continue;
        if (!(*end = step->request = create_request(schedule, step)))
            return false;
        end = &step->request->next;
    }
    return true;
}

void schedule_release(struct schedule *schedule)
{
    assert(schedule->is_declared);
    destroy_requests(schedule);
    free(schedule->steps);
}

static NOINLINE struct request *create_for_round(struct schedule *schedule, struct step *step)
{
    struct request *request = create_request(schedule, step);

    if (unlikely(!request))
        coll_out_of_memory(schedule->coll_op);
    request->next = schedule->requests;
    return step->request = schedule->requests = request;
}

static NOINLINE void start(const struct schedule *schedule, struct request *request)
{
    if (!schedule->has_seqs) {
        if (unlikely(request->flags & REQUEST_CACHED)) {
            rndv_reg_validate();
            request->proto->prepare(request);
        }
        request_take_seq(request);
    }
    request_start(request);
    peers_flush();
}

static ALWAYS_INLINE void communicate(struct schedule *schedule, struct step *step, bool is_send)
{
    struct request *request = step->request ? step->request : create_for_round(schedule, step);

    if (!step->is_short || !(is_send ? eager_send_short(request) : eager_post_short(request)))
        start(schedule, request);
    else if (!is_send)
        schedule->short_recv = request;
}

/* The program's function may take long, or call us, so it runs without the lock. */
static NOINLINE void reduce_whole(const struct step *step, const struct reduction *reduction)
{
    lock_release();
    if (step->type == STEP_REDUCE_HIGHER) {
        reduction->combine_whole(step->target, step->data.start);
    } else {
        reduction->combine_whole(step->data.start, step->target);
        memcpy(step->target, step->data.start, step->data.bytes);
    }
    lock_acquire();
}

static ALWAYS_INLINE void reduce(const struct step *step, const struct reduction *reduction)
{
    if (!step->data.bytes)
        return;
    if (unlikely(step->type == STEP_COPY))
        memcpy(step->target, step->data.start, step->data.bytes);
    else if (unlikely(reduction->combine_whole))
        reduce_whole(step, reduction);
    else if (step->type == STEP_REDUCE_LOWER)
        reduction->combine(step->target, step->data.start, step->target, step->data.bytes);
    else
        reduction->combine(step->target, step->target, step->data.start, step->data.bytes);
}

static ALWAYS_INLINE bool is_round_over(const struct schedule *schedule)
{
    if (unlikely(schedule->completion.truncated))
        coll_report_mismatch(&schedule->completion);
    return !schedule->completion.pending;
}

static ALWAYS_INLINE bool poll_round(void *awaited)
{
    struct schedule *schedule = awaited;

    if (schedule->short_recv)
        eager_poll_short(schedule->short_recv);
    return is_round_over(schedule);
}

static ALWAYS_INLINE void end_round(struct schedule *schedule)
{
    schedule->short_recv = NULL;
    schedule->check_time = 0;
    counter_add(COUNTER_COLLECTIVE_STEPS, 1);
    if (!schedule->is_declared)
        destroy_requests(schedule);
}

static bool have_awaited_ended(void *awaited)
{
    const struct schedule *schedule = awaited;
    const struct step *first = schedule->waiting - schedule->waiting->awaited.back;

    if (is_round_over(schedule))
        return true;
    for (int i = 0; i < schedule->waiting->awaited.count; i++)
        if (first[i].request->state != REQUEST_IDLE)
            return false;
    return true;
}

/* Returns whether it is over. */
static NOINLINE bool wait_for(struct schedule *schedule, const struct step *step, bool may_wait)
{
    schedule->waiting = step;
    if (may_wait)
        progress_wait(schedule, have_awaited_ended, coll_watch, TURNS_PER_WATCH);
    else if (!have_awaited_ended(schedule))
        return false;
    schedule->check_time = 0;
    return true;
}

/* Returns the step that it has stopped at. */
static ALWAYS_INLINE struct step *run(struct schedule *schedule, struct step *step, bool may_wait)
{
    for (; step->type != STEP_END; step++) {
        if (step->type == STEP_SEND) {
            communicate(schedule, step, true);
        } else if (step->type == STEP_RECV) {
            communicate(schedule, step, false);
        } else if (step->type == STEP_WAIT) {
            if (may_wait)
                progress_wait(schedule, poll_round, coll_watch, TURNS_PER_WATCH);
            else if (!is_round_over(schedule))
                break;
            end_round(schedule);
            while (is_local(&step[1]))
                reduce(++step, schedule->reduction);
        } else if (step->type == STEP_WAIT_FOR) {
            if (!wait_for(schedule, step, may_wait))
                break;
        } else if (is_local(step)) {
            reduce(step, schedule->reduction);
        } else if (!step->call(schedule)) {
            assert(step->type == STEP_CALL && !may_wait);
            hook_wake(schedule->completion.hook);
            break;
        }
    }
    return step;
}

bool schedule_advance(struct schedule *schedule)
{
    return (schedule->next = run(schedule, schedule->next, false))->type == STEP_END;
}

INLINED_WHEN_JOINED void schedule_repeat(struct schedule *schedule, size_t bytes)
{
    struct step *step = schedule->steps;

    if (likely(step->type == STEP_SEND))
        communicate(schedule, step++, true);
    /* While that is on its way. */
    coll_note_call(schedule->comm, coll_op_of(schedule->coll_op), bytes, 0);
    run(schedule, step, true);
}

void schedule_run(struct schedule *schedule)
{
    schedule_add(schedule, (struct step){STEP_END});
    run(schedule, schedule->steps, true);
}
