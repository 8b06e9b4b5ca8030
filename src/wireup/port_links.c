#include "wireup/port_links.h"

#include "job/job.h"
#include "wireup/record.h"

/* The value of a rank's lowest digit that is not 0. */
static int64_t span_of(int rank)
{
    int64_t span = 1;

    while (span < job.size && rank % (span * TREE_RADIX) == 0)
        span *= TREE_RADIX;
    return span;
}

int tree_parent(int rank)
{
    return (int)(rank - rank % (span_of(rank) * TREE_RADIX));
}

size_t tree_children(int rank, int children[TREE_CHILDREN_MAX])
{
    size_t count = 0;

    for (int64_t span = 1; span < span_of(rank); span *= TREE_RADIX)
        for (int64_t i = 1; i < TREE_RADIX && rank + i * span < job.size; i++)
            children[count++] = (int)(rank + i * span);
    return count;
}

port_set link_follow(const struct link *link, port_set ports)
{
    if (link->kind != LINK_PROBED)
        return ports;
    port_set senders = ports & link->like;

    for (; ports; ports &= ports - 1)
        senders |= link->senders[__builtin_ctz(ports)];
    return senders;
}

size_t link_joined_ports(const struct link *link)
{
    size_t count = 0;

    for (size_t i = 0; link->kind == LINK_PROBED && i < PROBED_PORTS_MAX; i++)
        count += link_follow(link, port_bit(i)) != 0;
    return count;
}

bool links_is_adopted(const struct link_map *map, int rank)
{
    for (size_t i = 0; i < map->adoption.count; i++)
        if (map->adoption.ranks[i] == rank)
            return true;
    return false;
}

/* Every way ends at the root, as each step leads to it or to a lower rank. */
int links_next(const struct link_map *map, int rank, const struct link *link)
{
    if (rank == map->adoption.root || links_is_adopted(map, rank))
        return map->adoption.root;
    return link->kind == LINK_AS_LEADER ? rank - link->distance_to_leader : tree_parent(rank);
}

static bool look_up(const struct link_map *map, int rank, struct link *link, struct errmsg *err)
{
    if (!record_lookup(links_is_adopted(map, rank) ? map->adoption_round : map->round, rank, link,
                       sizeof *link, err))
        return false;
    return link->kind != LINK_AS_LEADER ||
           (link->distance_to_leader > 0 && link->distance_to_leader <= rank) ||
           errmsg_set(err, "the launcher holds a garbled address for rank %d", rank);
}

bool links_find_best_adopted(const struct link_map *map, size_t *most, struct errmsg *err)
{
    struct link link;

    *most = 0;
    for (size_t i = 0; i < map->adoption.count; i++) {
        if (!look_up(map, map->adoption.ranks[i], &link, err))
            return false;
        *most = max_size(*most, link_joined_ports(&link));
    }
    return true;
}

bool links_find_leader(const struct link_map *map, int *rank, struct errmsg *err)
{
    for (struct link link; *rank != map->adoption.root; *rank = links_next(map, *rank, &link)) {
        if (!look_up(map, *rank, &link, err))
            return false;
        if (link.kind == LINK_PROBED)
            break;
    }
    return true;
}

bool links_trace(const struct link_map *map, int rank, port_set sets[], size_t count,
                 struct errmsg *err)
{
    for (struct link link; rank != map->adoption.root; rank = links_next(map, rank, &link)) {
        if (!look_up(map, rank, &link, err))
            return false;
        for (size_t i = 0; i < count; i++)
            sets[i] = link_follow(&link, sets[i]);
    }
    return true;
}
