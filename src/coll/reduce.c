/*
 * Reductions and the barrier. Short data is exchanged whole at every distance. Long data is halved
 * on the way up and gathered on the way down, so a rank moves about twice its length. Both follow
 * the same tree, so they give the same bits.
 */
#include "accel/progress.h"
#include "coll/short.h"
#include "coll/step.h"
#include "coll/tree.h"
#include "job/job.h"
#include "mem/allocator.h"

#include <qmp.h>

#define HALVING_MIN (32 * KIB)

static enum step_action combining(const struct tree *tree, int distance)
{
    return tree_is_lower(tree, distance) ? STEP_COMBINE_HIGHER : STEP_COMBINE_LOWER;
}

static inline void plan_exchanges(const struct tree *tree, struct span data, char *scratch,
                                  struct schedule *schedule)
{
    for (int distance = 1; distance < tree->nodes; distance *= 2) {
        int partner = tree_partner(tree, distance);

        schedule_add(schedule, (struct step){partner,
                                             partner,
                                             data,
                                             {scratch, data.bytes},
                                             combining(tree, distance),
                                             data.start});
    }
}

static NOINLINE void plan_halving(const struct tree *tree, struct span data, char *scratch,
                                  struct schedule *schedule)
{
    struct halves halves[STEPS_MAX / 2];

    for (int level = 0, distance = 1; distance < tree->nodes; level++, distance *= 2) {
        int partner = tree_partner(tree, distance);

        halves[level] = tree_halve(tree, distance, data, schedule->reduction->element_bytes);
        data = halves[level].kept;
        schedule_add(schedule, (struct step){partner,
                                             partner,
                                             halves[level].given,
                                             {scratch, data.bytes},
                                             combining(tree, distance),
                                             data.start});
    }
    tree_gather_halves(tree, halves, schedule);
}

void schedule_reduction(struct schedule *schedule, struct span data, char *scratch)
{
    struct tree tree = tree_of(schedule->comm, 0);
    bool in_pieces = data.bytes >= HALVING_MIN && schedule->reduction->combine;

    if (in_pieces)
        schedule->tag |= TAG_IN_PIECES;
    if (tree.node == NOBODY) {
        schedule_send(schedule, tree.mate, data);
    } else {
        if (tree.mate != NOBODY)
            schedule_add(schedule,
                         (struct step){NOBODY, tree.mate, .receive = {scratch, data.bytes},
                                       STEP_COMBINE_HIGHER, data.start});
        if (in_pieces)
            plan_halving(&tree, data, scratch, schedule);
        else
            plan_exchanges(&tree, data, scratch, schedule);
    }
    tree_unfold(&tree, data, schedule);
}

void coll_barrier(struct comm *comm)
{
    reduce_short(comm, COLLECTIVE_BARRIER, NULL, 0, NULL);
}

void coll_meet(struct comm *everyone)
{
    reduce_short(everyone, COLLECTIVE_INIT, NULL, 0, NULL);
}

static NOINLINE void reduce_by_schedule(struct comm *comm, void *data, size_t bytes,
                                        const struct reduction *reduction)
{
    _Alignas(CACHE_LINE) char short_scratch[256];
    struct block *long_scratch = NULL;
    struct schedule schedule;

    if (comm->size == 1)
        return;
    call_begin(&comm->calls, reduction->collective, bytes, 0);
    if (bytes > sizeof short_scratch && !(long_scratch = scratch_allocate(bytes)))
        fatal(QMP_NOMEM_ERR, "out of memory for a reduction of %zu bytes", bytes);
    schedule_begin(&schedule, comm, reduction->collective);
    schedule.reduction = reduction;
    schedule_reduction(&schedule, (struct span){data, bytes},
                       long_scratch ? long_scratch->data : short_scratch);
    schedule_run(&schedule);
    if (long_scratch)
        scratch_free(long_scratch);
}

void coll_reduce(struct comm *comm, void *data, size_t bytes, const struct reduction *reduction)
{
    if (likely(bytes <= SHORT_REDUCTION_MAX && reduction->combine))
        reduce_short(comm, (uint8_t)reduction->collective, data, bytes, reduction);
    else
        reduce_by_schedule(comm, data, bytes, reduction);
}

/*
 * No rank starts anything once it is here, so the sum can only fall, and zero is final. It is not
 * zero at once only if the program has left messages running.
 */
void coll_drain(struct comm *everyone)
{
    struct reduction count = sum_of_doubles;
    struct {
        double unsettled, balance;
    } total;

    device_work_launch_all();
    job.is_finalizing = true;
    count.collective = COLLECTIVE_FINALIZE;
    do {
        total.unsettled = (double)job.unsettled;
        total.balance = (double)declared_sum_balance;
        progress();
        coll_reduce(everyone, &total, sizeof total, &count);
        if (total.balance != 0)
            fatal(QMP_BAD_MESSAGE, "only some of its nodes have started a declared sum before "
                                   "QMP_finalize_msg_passing");
    } while (total.unsettled > 0);
    device_work_finish_all();
}
