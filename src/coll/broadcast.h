/* A broadcast among the members of one tree, as a part of a schedule. */
#pragma once

#include "coll/host_map.h"
#include "coll/tree.h"

enum coll_algorithm broadcast_algorithm(size_t bytes);

void broadcast_plan(const struct tree *tree, struct span data, struct schedule *schedule);
