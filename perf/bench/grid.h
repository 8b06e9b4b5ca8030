/* The periodic 4-D grid of the job's ranks. The first axis runs fastest, as in QMP. */
#pragma once

#include "options.h"

struct grid {
    int extents[AXES];
};

bool grid_fits(const struct options *options, struct errmsg *err);
struct grid grid_of(const struct options *options);

int grid_coordinate(const struct grid *grid, int rank, int axis);

/* `direction` is +1 or -1. */
int grid_neighbour(const struct grid *grid, int rank, int axis, int direction);
