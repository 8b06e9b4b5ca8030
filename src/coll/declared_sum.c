/*
 * The persistent, non-blocking sum: the schedule of the blocking one, with its messages declared
 * once. A start takes the lane numbers of all steps at once, so other collectives that the program
 * begins later cannot come between them, whenever the steps themselves get to run.
 */
#include "base/heap.h"
#include "coll/step.h"
#include "core/task.h"
#include "mem/pool.h"

struct declared_sum {
    struct task task;
    struct block *scratch;
    size_t current;
    struct schedule schedule;
    struct step_messages steps[STEPS_MAX];
};

int64_t declared_sum_balance;

static struct declared_sum *sum_of(struct task *task)
{
    return container_of(task, struct declared_sum, task);
}

static void launch_current_step(struct declared_sum *sum)
{
    if (sum->current == sum->schedule.step_count)
        return;
    struct step_messages *step = &sum->steps[sum->current];

    step->completion.pending = (size_t)(step->send != NULL) + (step->receive != NULL);
    if (step->send)
        message_launch(step->send);
    if (step->receive)
        message_launch(step->receive);
}

static void start(struct task *task)
{
    struct declared_sum *sum = sum_of(task);

    for (size_t i = 0; i < sum->schedule.step_count; i++) {
        if (sum->steps[i].send)
            message_take_number(sum->steps[i].send);
        if (sum->steps[i].receive)
            message_take_number(sum->steps[i].receive);
    }
    declared_sum_balance += sum->schedule.comm->rank ? 1 : 1 - sum->schedule.comm->size;
    sum->current = 0;
    launch_current_step(sum);
}

static bool advance(struct task *task)
{
    struct declared_sum *sum = sum_of(task);

    while (sum->current < sum->schedule.step_count && step_is_over(&sum->steps[sum->current])) {
        step_compute(&sum->schedule.steps[sum->current++], &sum_of_doubles);
        launch_current_step(sum);
    }
    /* A rank that is folded into ours sends at its start. Any other that stays away is sent to. */
    if (sum->current == 0 && sum->schedule.step_count && !sum->steps[0].send)
        collective_check_for_desertion(sum->steps[0].receive);
    return sum->current == sum->schedule.step_count;
}

static void destroy(struct task *task)
{
    struct declared_sum *sum = sum_of(task);

    for (size_t i = 0; i < sum->schedule.step_count; i++)
        step_release(&sum->steps[i]);
    pool_free(sum->scratch);
    comm_drop(sum->schedule.comm);
    free(sum);
}

static bool declare_step(const struct schedule *schedule, const struct step *step,
                         struct step_messages *declared)
{
    if (step->to != NOBODY)
        declared->send = step_message(schedule->comm, schedule->tag, step->to, true, step->send,
                                      &declared->completion);
    if (step->from != NOBODY)
        declared->receive = step_message(schedule->comm, schedule->tag, step->from, false,
                                         step->receive, &declared->completion);
    return (step->to == NOBODY || declared->send) && (step->from == NOBODY || declared->receive);
}

struct task *coll_declare_sum(struct comm *comm, double *values, size_t count)
{
    static const struct task_type type = {start, advance, destroy};
    struct span data = {(char *)values, count * sizeof *values};
    struct declared_sum *sum = heap_allocate(1, sizeof *sum);

    if (!sum || !(sum->scratch = pool_allocate(data.bytes, 0))) {
        free(sum);
        return NULL;
    }
    sum->task.type = &type;
    list_init(&sum->task.in_running);
    comm->users++;
    schedule_begin(&sum->schedule, comm, COLLECTIVE_DECLARED_SUM);
    sum->schedule.reduction = &sum_of_doubles;
    schedule_reduction(&sum->schedule, data, sum->scratch->data);
    for (size_t i = 0; i < sum->schedule.step_count; i++) {
        if (!declare_step(&sum->schedule, &sum->schedule.steps[i], &sum->steps[i])) {
            destroy(&sum->task);
            return NULL;
        }
    }
    return &sum->task;
}
