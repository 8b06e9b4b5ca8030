/*
 * Reductions in which every rank takes every step. Short data is exchanged whole at every distance.
 * Long data is halved on the way up and gathered on the way down, so a rank moves about twice its
 * length. So does a host whose ranks are one subtree, since they hold different parts by the time
 * that they meet other hosts.
 */
#include "coll/reduction.h"
#include "coll/tree.h"

void flat_schedule(struct schedule *schedule, bool is_halved, struct span data, char *scratch)
{
    struct tree tree = tree_of(schedule->comm->size, schedule->comm->rank, 0, NULL);
    struct halves halves[TREE_LEVELS_MAX], part = {data, data};

    tree_plan_pair(&tree, true, data, (struct span){scratch, data.bytes}, schedule);
    if (tree.node != NOBODY && tree.other != NOBODY)
        schedule_add(schedule, step_reduce(true, data.start, (struct span){scratch, data.bytes}));
    for (int level = 0; tree.node != NOBODY && 1 << level < tree.nodes; level++) {
        if (is_halved)
            part = tree_halve(&tree, 1 << level, part.kept, schedule->reduction->element_bytes);
        struct span received = {scratch, part.kept.bytes};

        halves[level] = part;
        schedule_exchange(schedule, tree_partner(&tree, 1 << level), part.given, received);
        schedule_add(schedule,
                     step_reduce(tree_is_lower(&tree, 1 << level), part.kept.start, received));
    }
    if (tree.node != NOBODY && is_halved)
        tree_gather_halves(&tree, halves, schedule);
    tree_plan_pair(&tree, false, data, data, schedule);
}

/* Segments of the data take turns, so that the others are on the wire while one is reduced. */
void flat_schedule_pipelined(struct schedule *schedule, struct span data, char *scratch)
{
    struct step steps[PIPELINE_DEPTH][TREE_STEPS_MAX];
    struct schedule segments[PIPELINE_DEPTH];
    size_t each = align_up(data.bytes / PIPELINE_DEPTH, CACHE_LINE);

    assert(data.bytes > (PIPELINE_DEPTH - 1) * each);
    for (size_t i = 0; i < PIPELINE_DEPTH; i++) {
        size_t offset = i * each, bytes = i + 1 < PIPELINE_DEPTH ? each : data.bytes - offset;

        segments[i] = *schedule;
        segments[i].steps = segments[i].next = steps[i];
        flat_schedule(&segments[i], true, (struct span){data.start + offset, bytes},
                      scratch + offset);
    }
    schedule_interleave(schedule, segments);
}
