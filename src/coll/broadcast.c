/*
 * Short data goes whole down the tree. Long data is scattered down it and then gathered, so that
 * the root sends about twice its length and not log N times.
 */
#include "coll/tree.h"

#define SCATTER_MIN (64 * KIB)

/* Up to here, the root sends no more by sending it whole. */
enum { WHOLE_NODES_MAX = 4 };

/* At each distance, the nodes below it have the data and those below twice that are due. */
static void plan_level(const struct tree *tree, int distance, struct span given, struct span kept,
                       struct schedule *schedule)
{
    if (tree->node < distance)
        schedule_send(schedule, tree_partner(tree, distance), given);
    else if (tree->node / 2 < distance)
        schedule_receive(schedule, tree_partner(tree, distance), kept);
}

static void plan_whole(const struct tree *tree, struct span data, struct schedule *schedule)
{
    for (int distance = 1; distance < tree->nodes; distance *= 2)
        plan_level(tree, distance, data, data, schedule);
}

static void plan_scattered(const struct tree *tree, struct span data, struct schedule *schedule)
{
    struct halves halves[STEPS_MAX / 2];

    for (int level = 0, distance = 1; distance < tree->nodes; level++, distance *= 2) {
        halves[level] = tree_halve(tree, distance, data, CACHE_LINE);
        data = halves[level].kept;
        plan_level(tree, distance, halves[level].given, data, schedule);
    }
    size_t first_gather = schedule->step_count;

    tree_gather_halves(tree, halves, schedule);
    /* A node that handed a half down still has it; so the root's buffer is never written. */
    for (int distance = tree->nodes / 2; distance; distance /= 2) {
        struct step *step = &schedule->steps[first_gather++];

        if (tree->node < distance)
            step->from = NOBODY;
        else if (tree->node / 2 < distance)
            step->to = NOBODY;
    }
}

void coll_broadcast(struct comm *comm, void *data, size_t bytes, int root)
{
    struct tree tree = tree_of(comm, root);
    struct span all = {data, bytes};
    bool in_pieces = bytes >= SCATTER_MIN && tree.nodes > WHOLE_NODES_MAX;
    struct schedule schedule;

    call_begin(&comm->calls, COLLECTIVE_BROADCAST, bytes, root);
    schedule_begin(&schedule, comm, COLLECTIVE_BROADCAST);
    if (in_pieces)
        schedule.tag |= TAG_IN_PIECES;
    if (tree.node != NOBODY)
        (in_pieces ? plan_scattered : plan_whole)(&tree, all, &schedule);
    tree_unfold(&tree, all, &schedule);
    schedule_run(&schedule);
}
