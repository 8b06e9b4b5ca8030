/* The two notations in which launchers say which ranks share a machine. */
#pragma once

#include "base/compiler.h"

/*
 * Each returns how many ranks there are, and 0 if the text is malformed. It stores them in
 * `ranks`, unless that is NULL.
 */

/* PMI-1: "(vector,(first node,nodes,ranks on each),...)", repeated until the job is full. */
size_t rank_map_from_vector(const char *text, int rank, int size, int *ranks);

/* PMIx: "0,1,8-11". */
size_t rank_map_from_list(const char *text, int rank, int size, int *ranks);
