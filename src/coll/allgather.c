/*
 * The leader of each host collects its ranks' data, the leaders double theirs at each distance, and
 * each then broadcasts all within its host. So every byte comes to each host once.
 */
#include "coll/broadcast.h"
#include "coll/check.h"
#include "mem/allocator.h"

/* The ranks' data in the order of their hosts. */
struct gathered {
    char *start;
    size_t bytes;            /* of each rank */
    const int *ranks_before; /* each member of the tree; NULL if those are the ranks */
};

static struct span data_of_ranks(const struct gathered *all, int first, int end)
{
    return (struct span){address_at(all->start, (ptrdiff_t)((size_t)first * all->bytes)),
                         (size_t)(end - first) * all->bytes};
}

static struct span data_of_members(const struct gathered *all, int first, int end)
{
    return all->ranks_before ? data_of_ranks(all, all->ranks_before[first], all->ranks_before[end])
                             : data_of_ranks(all, first, end);
}

static struct span data_of_nodes(const struct tree *tree, const struct gathered *all, int first,
                                 int count)
{
    return data_of_members(all, tree_place(tree, first), tree_place(tree, first + count));
}

static void plan_doubling(const struct tree *tree, int own, const struct gathered *all,
                          struct schedule *schedule)
{
    int extra = own | 1; /* of our pair */

    if (tree->other != NOBODY) {
        struct span its = data_of_members(all, extra, extra + 1);

        tree_plan_pair(tree, true, its, its, schedule);
    }
    for (int distance = 1; tree->node != NOBODY && distance < tree->nodes; distance *= 2) {
        int first = tree->node & -distance;

        schedule_exchange(schedule, tree_partner(tree, distance),
                          data_of_nodes(tree, all, first, distance),
                          data_of_nodes(tree, all, first ^ distance, distance));
    }
    if (tree->other == NOBODY)
        return;
    void (*plan)(struct schedule *, int, struct span) =
        tree->node == NOBODY ? schedule_recv : schedule_send;

    plan(schedule, tree->other, data_of_members(all, 0, extra));
    plan(schedule, tree->other, data_of_members(all, extra + 1, tree->size));
    schedule_wait(schedule);
}

/* Up a binomial tree. */
static void plan_collecting(const struct host_map *map, const struct gathered *all,
                            struct schedule *schedule)
{
    int place = map->own_place, own = map->ranks_before[map->own_host] + place;
    int left = map->local_count - place, held = 1;

    for (int more; !(place & held) && held < left; held += more) {
        more = held < left - held ? held : left - held;
        schedule_recv(schedule, map->local_ranks[place + held],
                      data_of_ranks(all, own + held, own + held + more));
    }
    if (held > 1)
        schedule_wait(schedule);
    if (!place)
        return;
    schedule_send(schedule, map->local_ranks[place & (place - 1)],
                  data_of_ranks(all, own, own + held));
    schedule_wait(schedule);
}

/* Afterwards the leader has all data, in the order of the hosts. */
static void plan_gathering(const struct host_map *map, const struct gathered *all,
                           struct schedule *schedule)
{
    struct tree leaders = tree_of(map->host_count, map->own_host, 0, map->leaders);

    plan_collecting(map, all, schedule);
    if (!map->own_place)
        plan_doubling(&leaders, map->own_host, all, schedule);
}

/*
 * Other ranks can use their buffers in the order of the hosts, since the broadcast overwrites them.
 * The leader must put all in rank order before that, for which it needs a copy.
 */
static void gather_out_of_order(const struct host_map *map, const struct gathered *all,
                                struct schedule *schedule)
{
    int rank = schedule->comm->rank, place = map->ranks_before[map->own_host] + map->own_place;
    struct block *block = map->own_place ? NULL : scratch_allocate((size_t)map->size * all->bytes);
    struct gathered by_host = {block ? block->data : all->start, all->bytes, all->ranks_before};
    const char *next = by_host.start;

    if (!map->own_place && !block)
        coll_out_of_memory(schedule->coll_op);
    memmove(data_of_ranks(&by_host, place, place).start, data_of_ranks(all, rank, rank).start,
            all->bytes);
    plan_gathering(map, &by_host, schedule);
    if (!block)
        return;
    schedule_run(schedule);
    for (int i = 0; i < map->run_count; i++) {
        const struct rank_run *run = &map->runs_by_host[i];
        struct span data = data_of_ranks(all, run->first, run->first + run->count);

        memcpy(data.start, next, data.bytes);
        next += data.bytes;
    }
    scratch_free(block);
    *schedule = schedule_in(schedule->steps, schedule->comm, schedule->coll_op);
}

void coll_allgather(struct comm *comm, void *all, size_t bytes, enum coll_op coll_op)
{
    struct step steps[2 * TREE_STEPS_MAX];
    struct schedule schedule = schedule_in(steps, comm, coll_op);
    struct host_map *map;

    coll_note_call(comm, coll_op, bytes, 0);
    if (!comm_find_hosts(comm, &map))
        coll_out_of_memory(coll_op);
    struct gathered gathered = {all, bytes, map ? map->ranks_before : NULL};

    if (!map) {
        struct tree tree = tree_of(comm->size, comm->rank, 0, NULL);

        plan_doubling(&tree, comm->rank, &gathered, &schedule);
        schedule_run(&schedule);
        return;
    }
    schedule_set_algorithm(&schedule, broadcast_algorithm((size_t)comm->size * bytes));
    if (host_map_is_in_blocks(map) || !bytes)
        plan_gathering(map, &gathered, &schedule);
    else
        gather_out_of_order(map, &gathered, &schedule);
    struct tree local = tree_of(map->local_count, map->own_place, 0, map->local_ranks);

    broadcast_plan(&local, data_of_ranks(&gathered, 0, map->size), &schedule);
    schedule_run(&schedule);
}
