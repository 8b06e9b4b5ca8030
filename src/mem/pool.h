/* Cuts segments into blocks, and joins free neighbours again. The caller serialises all calls. */
#pragma once

#include "base/slab.h"
#include "mem/block.h"

enum { POOL_BINS = 64 };

/* With `records` set and all else zeros, it is empty. */
struct pool {
    struct slab *records;
    /* Bin i holds free blocks from 2^i bytes to twice that. Its head is valid if bit i is set. */
    uint64_t filled_bins;
    size_t used_bytes;
    size_t idle_bytes; /* in segments that are all free */
    struct list bins[POOL_BINS];
};

/* A block of a length from block_length_for, or NULL if no free one is as long. */
struct block *pool_take(struct pool *pool, size_t bytes);

/* Returns the free block that it has become a part of. */
struct block *pool_give(struct block *block);

/* `record` is from the pool's slab. It stays the record of the segment's first block. */
void pool_add_segment(struct pool *pool, struct segment *segment, struct block *record);

static inline bool block_is_whole_segment(const struct block *block)
{
    return !block->below && !block->above;
}

/* Takes a free block that is a whole segment out of its pool. */
void pool_remove_segment(struct block *whole);
