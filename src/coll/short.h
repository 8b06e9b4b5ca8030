/* Reductions of a few values, and the barrier: most of a solver's collectives. */
#pragma once

#include "coll/coll.h"

/* All ranks must agree on it, since these messages ignore the eager limit and the allowance. */
enum { SHORT_REDUCTION_MAX = 128 };

/* `reduction` has a `combine`, or is NULL if there is no data. */
void reduce_short(struct comm *comm, uint8_t tag, void *data, size_t bytes,
                  const struct reduction *reduction);
