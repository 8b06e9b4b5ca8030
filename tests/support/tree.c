#include "tree.h"

#include "check.h"

#include <stdlib.h>

double summand(int of_rank, size_t index)
{
    uint64_t state = (uint64_t)index << 32 | (uint64_t)of_rank;

    state = random_next(&state);
    double value = (double)(int64_t)random_next(&state);

    return value / (double)(UINT64_C(1) << random_below(&state, 40));
}

double sum_by_tree(int size, size_t index)
{
    int nodes = 1 << floor_log2((uint64_t)size);
    double *value = test_allocate((size_t)nodes * sizeof *value);

    for (int node = 0, next = 0; node < nodes; node++) {
        value[node] = summand(next++, index);
        if (node < size - nodes)
            value[node] += summand(next++, index);
    }
    for (int distance = 1; distance < nodes; distance *= 2)
        for (int node = 0; node < nodes; node += 2 * distance)
            value[node] += value[node + distance];
    double sum = value[0];

    free(value);
    return sum;
}
