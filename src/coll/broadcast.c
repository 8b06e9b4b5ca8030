/*
 * A broadcast goes to one rank of each host, and from there to the others. Short data goes whole
 * down a tree. Long data is scattered down it and then gathered, so that the root sends about twice
 * its length and not log N times. Either way, each member receives each byte once.
 */
#include "coll/broadcast.h"

#include "coll/check.h"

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

enum coll_algorithm broadcast_algorithm(size_t bytes)
{
    return bytes >= SCATTER_MIN ? COLL_SEGMENTED : COLL_WHOLE;
}

void broadcast_plan(const struct tree *tree, struct span data, struct schedule *schedule)
{
    bool is_scattered =
        broadcast_algorithm(data.bytes) == COLL_SEGMENTED && tree->nodes > WHOLE_NODES_MAX;

    if (tree->node != NOBODY)
        (is_scattered ? plan_scattered : plan_whole)(tree, data, schedule);
    tree_plan_pair(tree, false, data, data, schedule);
}

/* The root speaks for its host. */
static void plan_by_host(const struct host_map *map, int root, struct span data,
                         struct schedule *schedule)
{
    int root_host = host_map_host_of(map, root);
    int speaker = root_host == map->own_host ? host_map_place_of(map, root) : 0;
    struct tree hosts =
        tree_rooted_at(map->host_count, map->own_host, root_host, map->leaders, root);
    struct tree local = tree_of(map->local_count, map->own_place, speaker, map->local_ranks);

    if (map->own_place == speaker)
        broadcast_plan(&hosts, data, schedule);
    broadcast_plan(&local, data, schedule);
}

static void run(struct comm *comm, enum coll_algorithm algorithm, struct span data, int root)
{
    struct step steps[2 * TREE_STEPS_MAX];
    struct schedule schedule = schedule_in(steps, comm, COLL_BROADCAST);
    struct host_map *map;

    if (!comm_find_hosts(comm, &map))
        coll_out_of_memory(COLL_BROADCAST);
    schedule_set_algorithm(&schedule, algorithm);
    if (map) {
        plan_by_host(map, root, data, &schedule);
    } else {
        struct tree tree = tree_of(comm->size, comm->rank, root, NULL);

        broadcast_plan(&tree, data, &schedule);
    }
    schedule_run(&schedule);
}

/* A rank may have the same parent for different roots, so any but the usual one goes ahead. */
void coll_broadcast(struct comm *comm, void *data, size_t bytes, int root)
{
    int announced = root;

    coll_note_call(comm, COLL_BROADCAST, bytes, root);
    if (root)
        run(comm, COLL_ROOT, (struct span){(char *)&announced, sizeof announced}, root);
    if (announced != root)
        coll_report_other_root(comm, root, announced);
    run(comm, broadcast_algorithm(bytes), (struct span){data, bytes}, root);
}
