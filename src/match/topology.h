/* A periodic grid of ranks. File formats depend on its numbering, so that never changes. */
#pragma once

#include "base/compiler.h"

/* All zeros while none is declared. */
struct topology {
    int axes;
    int *extents;
    int *coordinates; /* of this rank */
    int *order;       /* the axes, from the one that counts fastest */
};

/* `order` may be NULL for 0, 1, 2 and so on. False when out of memory. */
bool topology_declare(struct topology *topology, const int extents[], int axes, const int order[],
                      int rank);

void topology_release(struct topology *topology);

void topology_coordinates(const struct topology *topology, int rank, int coordinates[]);

/* Coordinates outside the grid wrap around. */
int topology_rank(const struct topology *topology, const int coordinates[]);

/* The rank one step from `rank`, the caller's own, along `axis`. */
int topology_neighbour(const struct topology *topology, int rank, int axis, bool forward);
