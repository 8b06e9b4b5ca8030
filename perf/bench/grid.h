/* The periodic 4-D grid of the job's ranks. The first axis runs fastest, as in QMP. */
#pragma once

#include "options.h"

struct grid {
    int extents[AXES];
};

bool grid_fits(const struct options *options, struct errmsg *err);
struct grid grid_of(const struct options *options);

/* Its messages go one way along one axis: they come from `source`, and go to `target`. */
struct grid_face {
    int axis, way;
    int source, target;
};

enum { FACES_MAX = 2 * AXES };

/*
 * Returns how many faces this rank exchanges. As in lattice codes, an axis that is not split has
 * none; but a lone rank has all.
 */
size_t grid_faces(const struct grid *grid, struct grid_face faces[FACES_MAX]);

bool face_fits(size_t bytes, struct errmsg *err);

int grid_coordinate(const struct grid *grid, int rank, int axis);

/* `direction` is +1 or -1. */
int grid_neighbour(const struct grid *grid, int rank, int axis, int direction);
