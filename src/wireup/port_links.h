/*
 * The tree of ranks along which ports are tried, and the way from a rank's ports to the root's. A
 * parent is its child without the lowest digit, so most children are on their parent's host.
 */
#pragma once

#include "ports.h"

/* A bit for each port of an offer. */
typedef uint32_t port_set;

static inline port_set port_bit(size_t index)
{
    return (port_set)1 << index;
}

enum { TREE_RADIX = 4, TREE_CHILDREN_MAX = (TREE_RADIX - 1) * 16 };

/* Rank 0 is its own. */
int tree_parent(int rank);

/* Returns their number. */
size_t tree_children(int rank, int children[TREE_CHILDREN_MAX]);

/* How a rank's ports are joined to those of the next rank on its way to the root. */
struct link {
    enum {
        LINK_AS_PARENT, /* it has its parent's ports; also the root's link */
        LINK_AS_LEADER, /* it has those of the first rank of its host */
        LINK_PROBED
    } kind;
    union {
        port_set like; /* a short form for those that have heard only the port of their index */
        int32_t distance_to_leader;
    };
    port_set senders[PROBED_PORTS_MAX];
};

/* From a set of a rank's ports to those of the next rank's that they are joined to. */
port_set link_follow(const struct link *link, port_set ports);

size_t link_joined_ports(const struct link *link);

enum { ADOPTED_MAX = 32 };

/* The root probes these ranks itself, and their links lead to it and not to their parents. */
struct adoption {
    int root;
    size_t count;
    int ranks[ADOPTED_MAX + 1]; /* with rank 0, if that is not the root */
};

struct link_map {
    unsigned round, adoption_round;
    struct adoption adoption;
};

bool links_is_adopted(const struct link_map *map, int rank);

/* Where that rank's link leads. */
int links_next(const struct link_map *map, int rank, const struct link *link);

/* All that follow return false if the launcher fails. */

/* The most ports that are joined to the root's on any adopted rank. */
bool links_find_best_adopted(const struct link_map *map, size_t *most, struct errmsg *err);

/* Replaces a rank with the first that has the same ports: one that was probed, or the root. */
bool links_find_leader(const struct link_map *map, int *rank, struct errmsg *err);

/* Replaces each set of that rank's ports with the root's ports that are joined to it. */
bool links_trace(const struct link_map *map, int rank, port_set sets[], size_t count,
                 struct errmsg *err);
