#include "coll/declared_sum.h"

#include "base/heap.h"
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

struct declared_sum *declared_sum_create(struct comm *comm, struct span data,
                                         struct sum_wrapper *wrapper)
{
    struct declared_sum *sum = heap_allocate(1, sizeof *sum);
    struct block *scratch = sum ? scratch_allocate(data.bytes) : NULL;
    struct step steps[TREE_STEPS_MAX];

    if (!scratch) {
        if (wrapper)
            wrapper->release(wrapper);
        free(sum);
        return NULL;
    }
    *sum = (struct declared_sum){schedule_in(steps, comm, COLL_DECLARED_SUM), .wrapper = wrapper,
                                 scratch, data.bytes};
    hook_init(sum->schedule.completion.hook = &sum->hook, advance);
    list_init(&sum->in_running);
    comm->users++;
    sum->schedule.reduction = &sum_of_doubles;
    sum->schedule.has_seqs = true;
    if (wrapper)
        schedule_add(&sum->schedule, (struct step){STEP_CALL, .call = wrapper->before});
    schedule_reduction(&sum->schedule, data, scratch->data);
    if (wrapper)
        schedule_add(&sum->schedule, (struct step){STEP_CALL, .call = wrapper->after});
    if (schedule_declare(&sum->schedule))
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

/*
 * The extra rank of a pair sends at its start, so one that waits for it can tell that it has stayed
 * away. Any other that stays away is sent to, and says so itself.
 */
void coll_tick(uint64_t now)
{
    static uint64_t last_time;

    if (now - last_time < WATCHDOG_INTERVAL)
        return;
    last_time = now;
    coll_compare_checks();
    list_for_each(node, &running_sums) {
        const struct request *first =
            container_of(node, struct declared_sum, in_running)->schedule.requests;

        if (first && !first->is_send)
            coll_check_for_finalize(first);
    }
}
