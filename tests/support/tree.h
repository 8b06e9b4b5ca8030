/* The order of a sum as the manual states it, and as it has been in every release. */
#pragma once

#include <stddef.h>

/* Magnitudes so far apart that every other order of adding gives other bits. */
double summand(int of_rank, size_t index);

/* Of the summands of so many ranks: adjacent pairs fold, and then neighbours meet. */
double sum_by_tree(int size, size_t index);
