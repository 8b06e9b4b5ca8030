/*
 * Short data goes whole down the tree. Long data is scattered down it and then gathered, so that
 * the root sends about twice its length and not log N times.
 */
#include "coll/check.h"
#include "coll/tree.h"

#define SCATTER_MIN (64 * KIB)

/* Up to here, the root sends no more by sending it whole. */
enum { WHOLE_NODES_MAX = 4 };

/* At each distance, the nodes below it are the parents of those below twice that. */
static void plan_level(const struct tree *tree, int distance, struct span send, struct span recv,
                       struct schedule *schedule)
{
    if (tree->node / 2 >= distance)
        return;
    if (tree->node < distance)
        schedule_send(schedule, tree_partner(tree, distance), send);
    else
        schedule_recv(schedule, tree_partner(tree, distance), recv);
    schedule_wait(schedule);
}

static void plan_whole(const struct tree *tree, struct span data, struct schedule *schedule)
{
    for (int distance = 1; distance < tree->nodes; distance *= 2)
        plan_level(tree, distance, data, data, schedule);
}

static void plan_scattered(const struct tree *tree, struct span data, struct schedule *schedule)
{
    struct halves halves[TREE_LEVELS_MAX];
    int level = 0;

    for (; 1 << level < tree->nodes; level++) {
        halves[level] = tree_halve(tree, 1 << level, data, CACHE_LINE);
        data = halves[level].kept;
        plan_level(tree, 1 << level, halves[level].given, data, schedule);
    }
    /* A parent still has the half that it handed down; so the root's buffer is never written. */
    while (level--) {
        int distance = 1 << level;

        if (tree->node / 2 < distance)
            plan_level(tree, distance, halves[level].kept, halves[level].given, schedule);
        else
            schedule_exchange(schedule, tree_partner(tree, distance), halves[level].kept,
                              halves[level].given);
    }
}

void coll_broadcast(struct comm *comm, void *data, size_t bytes, int root)
{
    struct tree tree = tree_of(comm, root);
    struct span all = {data, bytes};
    bool is_segmented = bytes >= SCATTER_MIN && tree.nodes > WHOLE_NODES_MAX;
    struct step steps[TREE_STEPS_MAX];
    struct schedule schedule = schedule_in(steps, comm, COLL_BROADCAST);

    coll_note_call(comm, COLL_BROADCAST, bytes, root);
    if (is_segmented)
        schedule.coll_op |= COLL_IS_SEGMENTED;
    if (tree.node != NOBODY)
        (is_segmented ? plan_scattered : plan_whole)(&tree, all, &schedule);
    tree_plan_pair(&tree, false, all, all, &schedule);
    schedule_run(&schedule);
}
