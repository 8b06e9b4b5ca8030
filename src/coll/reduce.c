/*
 * Blocking reductions and the barrier. Most of a solver's collectives differ only in their data, so
 * a communicator keeps the schedules of short ones, with their requests declared.
 */
#include "base/heap.h"
#include "coll/check.h"
#include "coll/reduction.h"
#include "mem/allocator.h"
#include "proto/eager.h"

#include <qmp.h>

enum { SHORT_BYTES_MAX = 128, KEPT_BYTES_MAX = 512, KEPT_MAX = 32 };

/* The one schedule of a communicator whose short reductions are flat. It works in place. */
struct short_reduction {
    struct schedule schedule;
    struct span data; /* that the schedule is for now */
    bool is_running;
    _Alignas(16) char scratch[SHORT_BYTES_MAX];
};

/* Any other has one for each operation and length, which works on a copy. The latest is first. */
struct kept_reduction {
    struct kept_reduction *next;
    struct schedule schedule;
    size_t bytes;
    bool is_running;
    _Alignas(CACHE_LINE) char data[]; /* and then the scratch */
};

static void free_kept(struct kept_reduction *kept)
{
    schedule_release(&kept->schedule);
    free(kept);
}

static void free_reductions(struct comm *comm)
{
    if (comm->short_reduction)
        schedule_release(&comm->short_reduction->schedule);
    free(comm->short_reduction);
    for (struct kept_reduction *kept; (kept = comm->kept_reductions); free_kept(kept))
        comm->kept_reductions = kept->next;
}

/* No rank can run ahead, so the requests need no credits. */
static void declare(struct schedule *schedule)
{
    if (!schedule_declare(schedule))
        coll_out_of_memory(schedule->coll_op);
    for (struct request *each = schedule->requests; each; each = each->next)
        each->may_overdraw = true;
    schedule->comm->free_reductions = free_reductions;
}

static NOINLINE void reduce_once(struct comm *comm, enum coll_op coll_op, struct span data,
                                 const struct reduction *reduction)
{
    _Alignas(CACHE_LINE) char short_scratch[256];
    struct step few_steps[TREE_STEPS_MAX], *steps = few_steps;
    struct block *long_scratch = NULL;
    struct reduction_plan plan;

    if (comm->size == 1)
        return;
    coll_note_call(comm, coll_op, data.bytes, 0);
    if (!reduction_plan(comm, reduction, data.bytes, &plan) ||
        (plan.step_count > COUNT_OF(few_steps) &&
         !(steps = heap_allocate(plan.step_count, sizeof *steps))) ||
        (plan.scratch_bytes > sizeof short_scratch &&
         !(long_scratch = scratch_allocate(plan.scratch_bytes))))
        fatal(QMP_NOMEM_ERR, "out of memory for a reduction of %zu bytes", data.bytes);
    struct schedule schedule = schedule_in(steps, comm, coll_op);

    schedule.reduction = reduction;
    if (!schedule_reduction(&schedule, &plan, data,
                            long_scratch ? long_scratch->data : short_scratch))
        coll_out_of_memory(coll_op);
    schedule_run(&schedule);
    if (long_scratch)
        scratch_free(long_scratch);
    if (steps != few_steps)
        free(steps);
}

/* ---- Flat ---- */

/* For no data, so that its requests are eager. */
static COLD void declare_short(struct comm *comm, enum coll_op coll_op)
{
    struct short_reduction *cache = comm->short_reduction = heap_allocate(1, sizeof *cache);
    struct step steps[TREE_STEPS_MAX];

    if (!cache)
        coll_out_of_memory(coll_op);
    cache->schedule = schedule_in(steps, comm, coll_op);
    flat_schedule(&cache->schedule, false, cache->data, cache->scratch);
    declare(&cache->schedule);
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

static ALWAYS_INLINE void reduce_short(struct comm *comm, enum coll_op coll_op, struct span data,
                                       const struct reduction *reduction)
{
    struct short_reduction *cache = comm->short_reduction;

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

/* ---- Between hosts ---- */

static COLD struct kept_reduction *declare_kept(struct comm *comm, enum coll_op coll_op,
                                                size_t bytes, const struct reduction *reduction)
{
    size_t data_bytes = align_up(bytes + 1, CACHE_LINE);
    struct reduction_plan plan;
    struct kept_reduction *kept;
    struct step *steps;

    if (!reduction_plan(comm, reduction, bytes, &plan) ||
        !(kept = heap_allocate_lines(sizeof *kept + data_bytes + plan.scratch_bytes)) ||
        !(steps = heap_allocate(plan.step_count, sizeof *steps)))
        coll_out_of_memory(coll_op);
    *kept = (struct kept_reduction){NULL, schedule_in(steps, comm, coll_op), bytes};
    kept->schedule.reduction = reduction;
    if (!schedule_reduction(&kept->schedule, &plan, (struct span){kept->data, bytes},
                            kept->data + data_bytes))
        coll_out_of_memory(coll_op);
    declare(&kept->schedule);
    free(steps);
    return kept;
}

/* Takes it out of the list, or else makes room for a new one. */
static struct kept_reduction *take_kept(struct comm *comm, enum coll_op coll_op, size_t bytes)
{
    struct kept_reduction **link = &comm->kept_reductions, *kept;

    for (int place = 1; (kept = *link); place++, link = &kept->next) {
        bool suits = kept->bytes == bytes && coll_op_of(kept->schedule.coll_op) == coll_op;

        if (kept->is_running || (!suits && place < KEPT_MAX)) /* it runs in another thread */
            continue;
        *link = kept->next;
        if (likely(suits))
            return kept;
        free_kept(kept);
        break;
    }
    return NULL;
}

static void reduce_kept(struct comm *comm, enum coll_op coll_op, struct span data,
                        const struct reduction *reduction)
{
    struct kept_reduction *kept = take_kept(comm, coll_op, data.bytes);

    if (unlikely(!kept))
        kept = declare_kept(comm, coll_op, data.bytes, reduction);
    kept->next = comm->kept_reductions;
    comm->kept_reductions = kept;
    kept->schedule.reduction = reduction;
    kept->is_running = true;
    if (data.bytes)
        memcpy(kept->data, data.start, data.bytes);
    schedule_repeat(&kept->schedule, data.bytes);
    if (data.bytes)
        memcpy(data.start, kept->data, data.bytes);
    kept->is_running = false;
}

static NOINLINE void reduce_otherwise(struct comm *comm, enum coll_op coll_op, struct span data,
                                      const struct reduction *reduction)
{
    struct host_map *hosts;

    if (!comm_find_hosts(comm, &hosts))
        coll_out_of_memory(coll_op);
    bool is_always_flat = !hosts || comm->size == 2;

    if (data.bytes > (is_always_flat ? SHORT_BYTES_MAX : KEPT_BYTES_MAX) ||
        (reduction && !reduction->combine)) {
        reduce_once(comm, coll_op, data, reduction);
    } else if (is_always_flat) {
        declare_short(comm, coll_op);
        reduce_short(comm, coll_op, data, reduction);
    } else {
        reduce_kept(comm, coll_op, data, reduction);
    }
}

void coll_barrier(struct comm *comm, enum coll_op coll_op)
{
    if (likely(comm->short_reduction))
        reduce_short(comm, coll_op, (struct span){NULL, 0}, NULL);
    else
        reduce_otherwise(comm, coll_op, (struct span){NULL, 0}, NULL);
}

void coll_reduce(struct comm *comm, void *data, size_t bytes, const struct reduction *reduction)
{
    if (likely(bytes <= SHORT_BYTES_MAX && reduction->combine && comm->short_reduction))
        reduce_short(comm, reduction->coll_op, (struct span){data, bytes}, reduction);
    else
        reduce_otherwise(comm, reduction->coll_op, (struct span){data, bytes}, reduction);
}
