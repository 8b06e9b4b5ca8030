#include "wireup/port_tree.h"

#include "job/job.h"

/* The value of a rank's lowest digit that is not 0. */
static int64_t span_of(int rank)
{
    int64_t span = 1;

    while (span < job.size && rank % (span * TREE_RADIX) == 0)
        span *= TREE_RADIX;
    return span;
}

int tree_parent(int rank)
{
    return (int)(rank - rank % (span_of(rank) * TREE_RADIX));
}

size_t tree_children(int rank, int children[TREE_CHILDREN_MAX])
{
    size_t count = 0;

    for (int64_t span = 1; span < span_of(rank); span *= TREE_RADIX)
        for (int64_t i = 1; i < TREE_RADIX && rank + i * span < job.size; i++)
            children[count++] = (int)(rank + i * span);
    return count;
}
