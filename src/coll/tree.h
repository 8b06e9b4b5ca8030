/*
 * The tree of collectives. Adjacent members pair up until a power of two is left; these nodes then
 * meet at distance 1, 2, 4 and so on. Every node stands for a contiguous range of members, so
 * operands stay in order. The members are the ranks of a communicator, its leaders, or the ranks of
 * one host. That of the ranks fixes the order of every reduction, whatever their placement.
 */
#pragma once

#include "coll/schedule.h"

enum { NOBODY = -1 };

struct tree {
    int size, root;
    const int *ranks; /* of the members, or NULL if those are their ranks */
    int root_rank;    /* which may stand in for its host's leader */
    int nodes;        /* a power of two */
    int pairs;        /* how many nodes stand for two members */
    int node;         /* ours, or NOBODY if we are the extra member of a pair */
    int other;        /* rank of our pair, or NOBODY */
};

/* The rank of the member that is `place` steps after the root. */
static inline int tree_rotate(const struct tree *tree, int place)
{
    int member =
        place < tree->size - tree->root ? place + tree->root : place - (tree->size - tree->root);

    if (!tree->ranks)
        return member;
    return place ? tree->ranks[member] : tree->root_rank;
}

static inline struct tree tree_rooted_at(int size, int own, int root, const int ranks[],
                                         int root_rank)
{
    int nodes = 1 << floor_log2((uint64_t)size);
    int place = own >= root ? own - root : own - root + size;
    struct tree tree = {size, root, ranks, root_rank, nodes, size - nodes, .other = NOBODY};

    if (place >= 2 * tree.pairs) {
        tree.node = place - tree.pairs;
    } else {
        tree.node = place % 2 ? NOBODY : place / 2;
        tree.other = tree_rotate(&tree, place ^ 1);
    }
    return tree;
}

static inline struct tree tree_of(int size, int own, int root, const int ranks[])
{
    return tree_rooted_at(size, own, root, ranks, ranks ? ranks[root] : root);
}

/* How many members the nodes before this one stand for. */
static inline int tree_place(const struct tree *tree, int node)
{
    return node < tree->pairs ? 2 * node : node + tree->pairs;
}

/* The rank of the node that ours meets at this distance. */
static inline int tree_partner(const struct tree *tree, int distance)
{
    return tree_rotate(tree, tree_place(tree, tree->node ^ distance));
}

static inline bool tree_is_lower(const struct tree *tree, int distance)
{
    return !(tree->node & distance);
}

/* Long data is halved at each distance: the lower node keeps the first half, in whole elements. */
struct halves {
    struct span kept, given;
};

static inline struct halves tree_halve(const struct tree *tree, int distance, struct span data,
                                       size_t element_bytes)
{
    size_t first_bytes = data.bytes / element_bytes / 2 * element_bytes;
    struct span first = {data.start, first_bytes};
    struct span second = {data.start + first_bytes, data.bytes - first_bytes};

    return tree_is_lower(tree, distance) ? (struct halves){first, second}
                                         : (struct halves){second, first};
}

/* Undoes the halvings, from the last to the first, so that every node ends with all the data. */
static inline void tree_gather_halves(const struct tree *tree, const struct halves halves[],
                                      struct schedule *schedule)
{
    for (int level = (int)floor_log2((uint64_t)tree->nodes) - 1; level >= 0; level--)
        schedule_exchange(schedule, tree_partner(tree, 1 << level), halves[level].kept,
                          halves[level].given);
}

/* A round within our pair, if we are in one: towards its node, or back to its extra member. */
static inline void tree_plan_pair(const struct tree *tree, bool is_to_node, struct span send,
                                  struct span recv, struct schedule *schedule)
{
    if (tree->other == NOBODY)
        return;
    if (is_to_node == (tree->node == NOBODY))
        schedule_send(schedule, tree->other, send);
    else
        schedule_recv(schedule, tree->other, recv);
    schedule_wait(schedule);
}
