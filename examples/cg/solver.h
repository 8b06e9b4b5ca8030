#pragma once

#include "operator.h"

struct outcome {
    int iterations;
    double residual; /* computed afresh from the solution, and relative to the source */
    double seconds;
};

/* Whether sums run while the operator is applied, which needs qmp_ext.h. */
extern const bool sums_overlap;

/* Solves A x = source for an `x` of zeros that has a halo. `alone`, it sends no message. */
struct outcome solve(const struct block *block, const struct field *x, double tolerance,
                     bool alone);
