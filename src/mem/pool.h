/*
 * The allocator behind QMP_allocate_memory. Programs allocate and free around every exchange, so
 * both take a few dozen instructions. All bookkeeping is outside the segments: peers can write
 * there, and a forked child cannot read there.
 */
#pragma once

#include "base/list.h"

enum { POOL_BINS = 64, POOL_RECENT_MAX = 64 };

/* All zeros is an empty pool of host memory. */
struct pool {
    /* Bin i holds the free blocks of 2^i bytes up to twice that. Its head is valid if its bit is
     * set. */
    uint64_t filled_bins;
    size_t shared_bytes, idle_bytes;
    struct memory_source *source;
    /* Freed, but left whole for as long as the same lengths are asked for again. */
    size_t recent_count;
    struct block *recent[POOL_RECENT_MAX];
    struct list bins[POOL_BINS];
};

extern struct pool host_pool;

struct block {
    char *data;  /* what the owner may use, aligned as it asked */
    char *start; /* cache-line aligned */
    size_t bytes;
    struct pool *pool;
    struct segment *segment;
    struct block *below, *above; /* its neighbours in the segment */
    struct list in_bin;
    bool is_free, is_recent;
};

/* NULL when out of memory. Any alignment will do; 0 and small powers of two give a cache line. */
struct block *pool_take(struct pool *pool, size_t bytes, size_t alignment);

static inline struct block *pool_allocate(size_t bytes, size_t alignment)
{
    return pool_take(&host_pool, bytes, alignment);
}

void pool_free(struct block *block);

/* Gives back what was kept, for reuse, while segments had to stay. */
void pool_trim(struct pool *pool);

/* False for a block that has been freed, until its record is used again. */
bool pool_block_is_live(const struct block *block);
