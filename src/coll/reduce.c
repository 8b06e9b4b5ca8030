/*
 * Reductions and the barrier. Short data is exchanged whole at every distance. Long data is halved
 * on the way up and gathered on the way down, so a rank moves about twice its length. Both follow
 * the same tree, so they give the same bits.
 */
#include "base/heap.h"
#include "coll/check.h"
#include "coll/tree.h"
#include "mem/allocator.h"
#include "proto/eager.h"

#include <qmp.h>

#define HALVING_MIN (32 * KIB)

enum { SHORT_BYTES_MAX = 128 };

/* Most of a solver's collectives differ only in their data, so a communicator keeps one. */
struct short_reduction {
    struct schedule schedule;
    struct span data; /* that the schedule is for now */
    bool is_running;
    _Alignas(16) char scratch[SHORT_BYTES_MAX];
};

static void plan_reduce(struct schedule *schedule, bool is_lower, struct span received, char *own)
{
    schedule_add(schedule, (struct step){is_lower ? STEP_REDUCE_HIGHER : STEP_REDUCE_LOWER,
                                         .data = received, .target = own});
}

void schedule_reduction(struct schedule *schedule, struct span data, char *scratch)
{
    struct tree tree = tree_of(schedule->comm, 0);
    const struct reduction *reduction = schedule->reduction;
    bool is_segmented = reduction && reduction->combine && data.bytes >= HALVING_MIN;
    struct halves halves[TREE_LEVELS_MAX], part = {data, data};

    if (is_segmented)
        schedule->coll_op |= COLL_IS_SEGMENTED;
    tree_plan_pair(&tree, true, data, (struct span){scratch, data.bytes}, schedule);
    if (tree.node != NOBODY && tree.other != NOBODY)
        plan_reduce(schedule, true, (struct span){scratch, data.bytes}, data.start);
    for (int level = 0; tree.node != NOBODY && 1 << level < tree.nodes; level++) {
        if (is_segmented)
            part = tree_halve(&tree, 1 << level, part.kept, reduction->element_bytes);
        struct span received = {scratch, part.kept.bytes};

        halves[level] = part;
        schedule_exchange(schedule, tree_partner(&tree, 1 << level), part.given, received);
        plan_reduce(schedule, tree_is_lower(&tree, 1 << level), received, part.kept.start);
    }
    if (tree.node != NOBODY && is_segmented)
        tree_gather_halves(&tree, halves, schedule);
    tree_plan_pair(&tree, false, data, data, schedule);
}

static void free_short(void *cache)
{
    schedule_release(&((struct short_reduction *)cache)->schedule);
    free(cache);
}

/* For no data, so that its requests are eager. No rank can run ahead, so they need no credits. */
static COLD struct short_reduction *declare_short(struct comm *comm, enum coll_op coll_op)
{
    struct short_reduction *cache = heap_allocate(1, sizeof *cache);
    struct step steps[TREE_STEPS_MAX];

    if (!cache)
        coll_out_of_memory(coll_op);
    cache->schedule = schedule_in(steps, comm, coll_op);
    schedule_reduction(&cache->schedule, cache->data, cache->scratch);
    if (!schedule_declare(&cache->schedule))
        coll_out_of_memory(coll_op);
    for (struct request *each = cache->schedule.requests; each; each = each->next)
        each->may_overdraw = true;
    comm->free_coll_cache = free_short;
    return comm->coll_cache = cache;
}

static NOINLINE void aim_short(struct short_reduction *cache, enum coll_op coll_op,
                               struct span data)
{
    cache->data = data;
    cache->schedule.coll_op = (uint8_t)coll_op;
    for (struct step *step = cache->schedule.steps; step->type != STEP_END; step++) {
        step->data.bytes = data.bytes;
        if (step->type > STEP_RECV) {
            step->target = data.start;
            continue;
        }
        step->request->layout = layout_contiguous(
            step->data.start == cache->scratch ? cache->scratch : data.start, data.bytes);
        step->request->coll_op = (uint8_t)coll_op;
        step->is_short = eager_declare_short(step->request);
    }
}

static NOINLINE void reduce_once(struct comm *comm, enum coll_op coll_op, struct span data,
                                 const struct reduction *reduction)
{
    _Alignas(CACHE_LINE) char short_scratch[256];
    struct block *long_scratch = NULL;
    struct step steps[TREE_STEPS_MAX];
    struct schedule schedule = schedule_in(steps, comm, coll_op);

    if (comm->size == 1)
        return;
    coll_note_call(comm, coll_op, data.bytes, 0);
    if (data.bytes > sizeof short_scratch && !(long_scratch = scratch_allocate(data.bytes)))
        fatal(QMP_NOMEM_ERR, "out of memory for a reduction of %zu bytes", data.bytes);
    schedule.reduction = reduction;
    schedule_reduction(&schedule, data, long_scratch ? long_scratch->data : short_scratch);
    schedule_run(&schedule);
    if (long_scratch)
        scratch_free(long_scratch);
}

static ALWAYS_INLINE void reduce_short(struct comm *comm, enum coll_op coll_op, struct span data,
                                       const struct reduction *reduction)
{
    struct short_reduction *cache =
        likely(comm->coll_cache) ? comm->coll_cache : declare_short(comm, coll_op);

    if (unlikely(cache->is_running)) { /* in another thread */
        reduce_once(comm, coll_op, data, reduction);
        return;
    }
    if (cache->schedule.coll_op != coll_op || cache->data.start != data.start ||
        cache->data.bytes != data.bytes)
        aim_short(cache, coll_op, data);
    cache->schedule.reduction = reduction;
    cache->is_running = true;
    schedule_repeat(&cache->schedule, data.bytes);
    cache->is_running = false;
}

void coll_barrier(struct comm *comm, enum coll_op coll_op)
{
    reduce_short(comm, coll_op, (struct span){NULL, 0}, NULL);
}

void coll_reduce(struct comm *comm, void *data, size_t bytes, const struct reduction *reduction)
{
    if (likely(bytes <= SHORT_BYTES_MAX && reduction->combine))
        reduce_short(comm, reduction->coll_op, (struct span){data, bytes}, reduction);
    else
        reduce_once(comm, reduction->coll_op, (struct span){data, bytes}, reduction);
}
