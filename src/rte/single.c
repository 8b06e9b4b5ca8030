/* No launcher: a job of one rank. */
#include "rte/backend.h"

#include "base/heap.h"

#include <string.h>

static struct {
    void *copy;
    size_t bytes;
} values[RTE_ROUNDS_MAX];

static bool single_open(environment_lookup lookup, int *rank, int *size, struct errmsg *err)
{
    *rank = 0;
    *size = 1;
    return rte_may_be_singleton(lookup, err);
}

static bool single_publish(unsigned round, const void *value, size_t bytes, struct errmsg *err)
{
    if (!bytes)
        return true;
    if (!(values[round].copy = heap_allocate(1, bytes)))
        return errmsg_set(err, "out of memory");
    memcpy(values[round].copy, value, values[round].bytes = bytes);
    return true;
}

static bool single_lookup(unsigned round, int rank, void *value, size_t room, struct errmsg *err)
{
    if (rank != 0 || !values[round].copy)
        return errmsg_set(err, "a job without a launcher has no rank %d", rank);
    memcpy(value, values[round].copy, min_size(room, values[round].bytes));
    return true;
}

static void single_close(void)
{
    for (size_t round = 0; round < RTE_ROUNDS_MAX; round++) {
        free(values[round].copy);
        values[round].copy = NULL;
    }
}

static bool single_fence(UNUSED struct errmsg *err)
{
    return true;
}

const struct rte_backend rte_single = {
    .name = "no launcher",
    .open = single_open,
    .publish = single_publish,
    .lookup = single_lookup,
    .fence = single_fence,
    .close = single_close,
};
