/*
 * Which ranks of a communicator share a host. It is kept as runs of adjacent ranks, so the usual
 * placement in blocks takes memory for each host, and not for each rank. Collectives are right for
 * any map on which the ranks agree; only their speed depends on its being true.
 */
#pragma once

#include "match/comm.h"

struct rank_run {
    int first, count;
    int host;
};

enum { RADIX_BITS_MAX = 3 };

/* Hosts are numbered in the order of their leaders, which are their lowest ranks. */
struct host_map {
    int size, host_count, run_count;
    int most_ranks; /* on any one host */
    struct rank_run *runs;
    struct rank_run *runs_by_host;
    int *leaders;
    int *runs_before, *ranks_before; /* each host, and the end */

    int own_host;
    int local_count, own_place;
    int *local_ranks;

    /* What reduce_by_host.c has worked out for each radix; 0 or NULL until it is needed. */
    int widths[RADIX_BITS_MAX];
    struct subtrees *sets_of_parts[RADIX_BITS_MAX];
};

/*
 * `runs` are in rank order, and their hosts may have any numbers below `host_limit`. NULL when out
 * of memory.
 */
struct host_map *host_map_create(const struct rank_run runs[], int run_count, int host_limit,
                                 int own_rank);

/* Takes NULL too. */
void host_map_free(struct host_map *map);

int host_map_host_of(const struct host_map *map, int rank);

/* Where one of this host's ranks is in `local_ranks`. */
int host_map_place_of(const struct host_map *map, int rank);

/* Whether each host has one run. */
static inline bool host_map_is_in_blocks(const struct host_map *map)
{
    return map->run_count == map->host_count;
}

/* That of all ranks. NULL on one host, and until `coll_meet`. */
extern struct host_map *job_hosts;

/* Works it out on first use. `*map` is NULL if all are on one host. False when out of memory. */
bool comm_find_hosts(struct comm *comm, struct host_map **map);
