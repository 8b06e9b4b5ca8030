/* The operations of reductions, as loops that the compiler turns into vector code. */
#include "coll/coll.h"

static void add_doubles(void *result, const void *lower, const void *higher, size_t bytes)
{
    const double *a = lower, *b = higher;
    double *sum = result;

#pragma omp simd
    for (size_t i = 0; i < bytes / sizeof *sum; i++)
        sum[i] = a[i] + b[i];
}

const struct reduction sum_of_doubles = {COLLECTIVE_SUM_DOUBLE, sizeof(double), add_doubles};
