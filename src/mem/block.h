/* The record of allocated memory. It lies apart from that memory, which peers can write. */
#pragma once

#include "base/list.h"

#define BLOCK_BYTES_MAX ((size_t)1 << 56)

struct block {
    char *data;  /* what the owner may use, aligned as it asked */
    char *start; /* cache-line aligned */
    size_t bytes;
    struct pool *pool; /* NULL for private memory */
    struct segment *segment;
    struct block *below, *above; /* its neighbours in the segment */
    struct list in_bin;
    union {
        struct list by_age;        /* in the cache of private blocks */
        struct block *next_cached; /* in a thread's cache */
    };
    bool is_free;   /* in its pool */
    bool is_cached; /* freed, but kept whole for the next request of its size */
};

static inline bool block_comes_aligned(size_t alignment)
{
    return alignment <= CACHE_LINE && (alignment & (alignment - 1)) == 0;
}

/*
 * How long a block must be for a request; 0 if none can. Any alignment will do, and 0 and small
 * powers of two give a cache line.
 */
static inline size_t block_length_for(size_t bytes, size_t alignment)
{
    if (unlikely(bytes > BLOCK_BYTES_MAX || alignment > BLOCK_BYTES_MAX))
        return 0;
    return align_up(max_size(bytes, 1) + (block_comes_aligned(alignment) ? 0 : alignment - 1),
                    CACHE_LINE);
}

static inline struct block *block_align(struct block *block, size_t alignment)
{
    block->data = block->start;
    if (unlikely(!block_comes_aligned(alignment)))
        block->data += (alignment - (uintptr_t)block->start % alignment) % alignment;
    return block;
}

/* Four classes for each power of two, from a cache line on. */
static inline size_t block_size_class(size_t bytes)
{
    unsigned scale = floor_log2(bytes);

    return 4 * (size_t)(scale - floor_log2(CACHE_LINE)) + (bytes >> (scale - 2) & 3);
}
