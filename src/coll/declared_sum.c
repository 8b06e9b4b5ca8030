#include "coll/declared_sum.h"

#include "base/heap.h"
#include "coll/reduction.h"
#include "mem/allocator.h"
#include "progress/watchdog.h"

struct list running_sums = LIST_EMPTY_AT(running_sums);
int64_t declared_sum_balance;

static bool advance(struct hook *hook)
{
    struct declared_sum *sum = container_of(hook, struct declared_sum, hook);

    if (!list_is_linked(&sum->in_running) || !schedule_advance(&sum->schedule))
        return false;
    list_remove(&sum->in_running);
    sum->completion->pending--;
    job.in_flight--;
    return true;
}

/* Whether it succeeds or not, the schedule has to be released afterwards. */
static bool declare(struct declared_sum *sum, const struct reduction_plan *plan, struct span data)
{
    struct schedule *schedule = &sum->schedule;
    struct step *steps = schedule->steps;

    schedule->reduction = &sum_of_doubles;
    schedule->has_seqs = true;
    if (sum->wrapper)
        schedule_add(schedule, (struct step){STEP_CALL, .call = sum->wrapper->before});
    bool is_built = schedule_reduction(schedule, plan, data, sum->scratch->data);

    if (sum->wrapper)
        schedule_add(schedule, (struct step){STEP_CALL, .call = sum->wrapper->after});
    bool is_declared = schedule_declare(schedule);

    free(steps);
    return is_built && is_declared;
}

struct declared_sum *declared_sum_create(struct comm *comm, struct span data,
                                         struct sum_wrapper *wrapper)
{
    struct reduction_plan plan;
    struct declared_sum *sum = reduction_plan(comm, &sum_of_doubles, data.bytes, &plan)
                                   ? heap_allocate(1, sizeof *sum)
                                   : NULL;
    struct step *steps = sum ? heap_allocate(plan.step_count + 2, sizeof *steps) : NULL;
    struct block *scratch = steps ? scratch_allocate(plan.scratch_bytes) : NULL;

    if (!scratch) {
        if (wrapper)
            wrapper->release(wrapper);
        free(steps);
        free(sum);
        return NULL;
    }
    *sum = (struct declared_sum){schedule_in(steps, comm, COLL_DECLARED_SUM), .wrapper = wrapper,
                                 scratch, .call.signature = {data.bytes, 0, COLL_DECLARED_SUM}};
    hook_init(sum->schedule.completion.hook = &sum->hook, advance);
    list_init(&sum->in_running);
    comm->users++;
    if (declare(sum, &plan, data))
        return sum;
    declared_sum_destroy(sum);
    return NULL;
}

void declared_sum_destroy(struct declared_sum *sum)
{
    list_remove(&sum->in_running);
    hook_remove(&sum->hook);
    schedule_release(&sum->schedule);
    scratch_free(sum->scratch);
    if (sum->wrapper)
        sum->wrapper->release(sum->wrapper);
    comm_drop(sum->schedule.comm);
    free(sum);
}

void declared_sum_start(struct declared_sum *sum)
{
    const struct comm *comm = sum->schedule.comm;

    assert(!list_is_linked(&sum->in_running));
    declared_sum_balance += comm->rank ? 1 : 1 - comm->size;
    sum->completion->pending++;
    job.in_flight++; /* so that finalize sees it through */
    list_append(&running_sums, &sum->in_running);
    sum->schedule.next = sum->schedule.steps;
    advance(&sum->hook);
}

void coll_tick(uint64_t now)
{
    static uint64_t last_time;

    if (now - last_time < WATCHDOG_INTERVAL)
        return;
    last_time = now;
    coll_compare_checks();
    list_for_each(node, &running_sums) {
        struct declared_sum *sum = container_of(node, struct declared_sum, in_running);

        if (sum->schedule.completion.pending)
            coll_send_checks_when_due(&sum->schedule, &sum->call, now);
    }
}
