/*
 * The tree of ranks along which ports are tried. A parent is its child without the lowest digit, so
 * most children are on their parent's host.
 */
#pragma once

#include <stddef.h>

enum { TREE_RADIX = 4, TREE_CHILDREN_MAX = (TREE_RADIX - 1) * 16 };

/* Rank 0 is its own. */
int tree_parent(int rank);

/* Returns their number. */
size_t tree_children(int rank, int children[TREE_CHILDREN_MAX]);
