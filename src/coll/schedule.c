#include "coll/step.h"
#include "job/lock.h"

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
