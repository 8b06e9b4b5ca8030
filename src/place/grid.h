/* The process grid and axis order that leave the least halo surface between hosts. */
#pragma once

#include "base/compiler.h"

enum { GRID_AXES_MAX = 8 };

struct grid_problem {
    const int *lattice;
    int axes;
    const uint64_t *hosts; /* one for each rank; equal numbers are the same host */
    int ranks;
    uint64_t local_sites; /* the lattice's sites for each rank, below 2^31 */
};

enum grid_result { GRID_FOUND, GRID_DOES_NOT_FIT, GRID_OUT_OF_MEMORY };

/*
 * Among equals it takes the least surface between ranks, and then the order nearest to the natural.
 * `order` lists the axes from the fastest-counting on.
 */
enum grid_result grid_propose(const struct grid_problem *problem, int extents[], int order[]);
