/*
 * The one tree that all collectives use, whatever the placement of ranks. Adjacent ranks pair up
 * until a power of two is left; these nodes then meet at distance 1, 2, 4 and so on. Every node
 * stands for a contiguous range of ranks, so operands stay in rank order, and a rank talks to the
 * same log N peers in every collective.
 */
#pragma once

#include "coll/schedule.h"

enum { NOBODY = -1 };

struct tree {
    int size, root;
    int nodes; /* a power of two */
    int pairs; /* how many nodes stand for two ranks */
    int node;  /* ours, or NOBODY if we are the extra rank of a pair */
    int other; /* rank of our pair, or NOBODY */
};

/* The rank that is `place` steps after the root. */
static inline int tree_rotate(const struct tree *tree, int place)
{
    return place < tree->size - tree->root ? place + tree->root : place - (tree->size - tree->root);
}

static inline struct tree tree_of(const struct comm *comm, int root)
{
    int nodes = 1 << floor_log2((uint64_t)comm->size);
    int place = comm->rank >= root ? comm->rank - root : comm->rank - root + comm->size;
    struct tree tree = {comm->size, root, nodes, comm->size - nodes, .other = NOBODY};

    if (place >= 2 * tree.pairs) {
        tree.node = place - tree.pairs;
    } else {
        tree.node = place % 2 ? NOBODY : place / 2;
        tree.other = tree_rotate(&tree, place ^ 1);
    }
    return tree;
}

/* How many ranks the nodes before this one stand for. */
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

/* A round within our pair, if we are in one: towards its node, or back to its extra rank. */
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
