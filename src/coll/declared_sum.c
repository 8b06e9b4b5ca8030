/*
 * The persistent, non-blocking sum: the schedule of the blocking one, with its messages declared
 * once. A start takes the lane numbers of all steps at once, so other collectives that the program
 * begins later cannot come between them, whenever the steps themselves get to run.
 * Values on a GPU are summed on the host, between two copies, and so give the same bits.
 */
#include "accel/progress.h"
#include "accel/staging.h"
#include "base/heap.h"
#include "coll/step.h"
#include "coll/task.h"
#include "mem/allocator.h"

struct declared_sum {
    struct task task;
    struct block *scratch;
    size_t current;
    struct mirror mirror; /* without a GPU if the values are on the host */
    enum { SUM_LEAVING_GPU, SUM_ON_HOST, SUM_RETURNING } phase;
    uint32_t mark;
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

static void begin_on_host(struct declared_sum *sum)
{
    sum->phase = SUM_ON_HOST;
    sum->current = 0;
    launch_current_step(sum);
}

static void start(struct task *task)
{
    struct declared_sum *sum = sum_of(task);

    declared_sum_balance += sum->schedule.comm->rank ? 1 : 1 - sum->schedule.comm->size;
    if (!sum->mirror.gpu) {
        begin_on_host(sum);
        return;
    }
    mirror_reset(&sum->mirror);
    mirror_stage_out(&sum->mirror);
    sum->phase = SUM_LEAVING_GPU;
    device_work.late_starts++;
    device_work.sums++;
}

static bool advance_on_host(struct declared_sum *sum)
{
    while (sum->current < sum->schedule.step_count && step_is_over(&sum->steps[sum->current])) {
        step_compute(&sum->schedule.steps[sum->current++], &sum_of_doubles);
        launch_current_step(sum);
    }
    /* A rank that is folded into ours sends at its start. Any other that stays away is sent to. */
    if (sum->current == 0 && sum->schedule.step_count && !sum->steps[0].send)
        collective_check_for_desertion(sum->steps[0].receive);
    return sum->current == sum->schedule.step_count;
}

static bool advance(struct task *task)
{
    struct declared_sum *sum = sum_of(task);
    struct mirror *mirror = &sum->mirror;

    if (!mirror->gpu)
        return advance_on_host(sum);
    task_wake(task); /* a GPU has to be polled */
    if (sum->phase == SUM_LEAVING_GPU && mirror_staged_bytes(mirror) == mirror->layout.bytes) {
        device_work.late_starts--;
        begin_on_host(sum);
    }
    if (sum->phase == SUM_ON_HOST && advance_on_host(sum)) {
        mirror_reset(mirror);
        mirror_stage_in(mirror, mirror->layout.bytes);
        sum->mark = gpus->record_event(mirror->gpu, QUEUE_IN);
        sum->phase = SUM_RETURNING;
    }
    if (sum->phase != SUM_RETURNING || !gpus->query_event(mirror->gpu, QUEUE_IN, sum->mark))
        return false;
    device_work.sums--;
    return true;
}

static void destroy(struct task *task)
{
    struct declared_sum *sum = sum_of(task);

    for (size_t i = 0; i < sum->schedule.step_count; i++)
        step_release(&sum->steps[i]);
    scratch_free(sum->scratch);
    if (sum->mirror.gpu)
        mirror_destroy(&sum->mirror);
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

static void chain_messages(struct declared_sum *sum)
{
    struct message **end = &sum->task.messages;

    for (size_t i = 0; i < sum->schedule.step_count; i++) {
        if ((*end = sum->steps[i].send))
            end = &(*end)->next_part;
        if ((*end = sum->steps[i].receive))
            end = &(*end)->next_part;
    }
}

struct task *coll_declare_sum(struct comm *comm, double *values, size_t count,
                              const struct gpu_memory *memory, struct errmsg *err)
{
    static const struct task_type type = {start, advance, destroy};
    struct span data = {(char *)values, count * sizeof *values};
    struct layout layout = layout_contiguous(values, data.bytes);
    struct declared_sum *sum = heap_allocate(1, sizeof *sum);

    errmsg_set(err, "out of memory");
    if (!sum || !(sum->scratch = scratch_allocate(data.bytes)) ||
        (memory && !mirror_create(&sum->mirror, &layout, memory, err))) {
        if (sum && sum->scratch)
            scratch_free(sum->scratch);
        free(sum);
        return NULL;
    }
    if (memory)
        data.start = sum->mirror.staging->data;
    sum->task.type = &type;
    sum->task.comm = comm;
    sum->task.call = (struct call){data.bytes, .collective = COLLECTIVE_DECLARED_SUM};
    list_init(&sum->task.in_running);
    list_init(&sum->task.in_ready);
    comm->users++;
    schedule_begin(&sum->schedule, comm, COLLECTIVE_DECLARED_SUM);
    sum->schedule.reduction = &sum_of_doubles;
    schedule_reduction(&sum->schedule, data, sum->scratch->data);
    for (size_t i = 0; i < sum->schedule.step_count; i++) {
        sum->steps[i].completion.waiter = &sum->task;
        if (!declare_step(&sum->schedule, &sum->schedule.steps[i], &sum->steps[i])) {
            destroy(&sum->task);
            return NULL;
        }
    }
    chain_messages(sum);
    return &sum->task;
}
