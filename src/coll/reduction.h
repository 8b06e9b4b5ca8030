/*
 * The algorithms of reductions and the barrier. All combine the ranks' values in the order of the
 * tree in tree.h, so they give the same bits.
 */
#pragma once

#include "coll/host_map.h"
#include "coll/schedule.h"

/* Every rank comes to the same algorithm, from the length and the map. */
struct reduction_plan {
    enum coll_algorithm algorithm;
    struct host_map *hosts; /* NULL on one host */
    size_t step_count;      /* at most, with the end */
    size_t scratch_bytes;
};

/* `reduction` is NULL for a barrier. False when out of memory. */
bool reduction_plan(struct comm *comm, const struct reduction *reduction, size_t bytes,
                    struct reduction_plan *plan);

/* Adds the steps of `schedule->reduction`. False when out of memory. */
bool schedule_reduction(struct schedule *schedule, const struct reduction_plan *plan,
                        struct span data, char *scratch);

/* ---- reduce_flat.c: `scratch` is as long as the data ---- */

void flat_schedule(struct schedule *schedule, bool is_halved, struct span data, char *scratch);
void flat_schedule_pipelined(struct schedule *schedule, struct span data, char *scratch);

/* ---- reduce_by_host.c ---- */

enum { WIDTH_MAX = 64 };

/* How many levels of groups so many members need, and how many parts a group of one level has. */
int radix_levels(int members, unsigned radix_bits);
int radix_at(int members, unsigned radix_bits, int level);

/* The most values in any message between hosts, up to WIDTH_MAX + 1. 0 when out of memory. */
int by_host_width(struct host_map *map, unsigned radix_bits);

/* Fills in the plan's needs. These two return false when out of memory. */
bool by_host_measure(struct reduction_plan *plan, const struct reduction *reduction, size_t bytes);
bool by_host_schedule(struct schedule *schedule, const struct reduction_plan *plan,
                      struct span data, char *scratch);
