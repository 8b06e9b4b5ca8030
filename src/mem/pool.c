#include "mem/pool.h"

#include "mem/segment.h"

enum { FIT_TRIES = 8 };

static void bin_insert(struct block *block)
{
    struct pool *pool = block->pool;
    unsigned bin = floor_log2(block->bytes);

    if (!(pool->filled_bins >> bin & 1))
        list_init(&pool->bins[bin]);
    pool->filled_bins |= UINT64_C(1) << bin;
    list_insert_after(&pool->bins[bin], &block->in_bin);
    block->is_free = true;
    if (block_is_whole_segment(block))
        pool->idle_bytes += block->bytes;
}

static void bin_remove(struct block *block)
{
    struct pool *pool = block->pool;
    unsigned bin = floor_log2(block->bytes);

    list_remove(&block->in_bin);
    if (list_is_empty(&pool->bins[bin]))
        pool->filled_bins &= ~(UINT64_C(1) << bin);
    block->is_free = false;
    if (block_is_whole_segment(block))
        pool->idle_bytes -= block->bytes;
}

/* The request's own bin may hold a block that fits; every block of a higher bin does. */
static struct block *find_free_block(struct pool *pool, size_t bytes)
{
    unsigned bin = floor_log2(bytes);
    uint64_t higher_bins = pool->filled_bins >> bin >> 1;

    if (pool->filled_bins >> bin & 1) {
        unsigned tries = 0;

        list_for_each(node, &pool->bins[bin]) {
            struct block *block = container_of(node, struct block, in_bin);

            if (block->bytes >= bytes)
                return block;
            if (++tries == FIT_TRIES)
                break;
        }
    }
    if (!higher_bins)
        return NULL;
    bin += 1 + (unsigned)__builtin_ctzll(higher_bins);
    return container_of(pool->bins[bin].next, struct block, in_bin);
}

/* Without a record for the rest, the block simply stays longer than was asked. */
static void split(struct block *block, size_t bytes)
{
    struct block *rest = block->bytes > bytes ? slab_take(block->pool->records) : NULL;

    if (!rest)
        return;
    *rest = (struct block){.start = block->start + bytes,
                           .bytes = block->bytes - bytes,
                           .pool = block->pool,
                           .segment = block->segment,
                           .below = block,
                           .above = block->above};
    if (rest->above)
        rest->above->below = rest;
    block->above = rest;
    block->bytes = bytes;
    bin_insert(rest);
}

struct block *pool_take(struct pool *pool, size_t bytes)
{
    struct block *block = find_free_block(pool, bytes);

    if (!block)
        return NULL;
    bin_remove(block);
    split(block, bytes);
    pool->used_bytes += block->bytes;
    return block;
}

static void merge_with_above(struct block *block)
{
    struct block *above = block->above;

    block->bytes += above->bytes;
    block->above = above->above;
    if (block->above)
        block->above->below = block;
    slab_give(block->pool->records, above);
}

struct block *pool_give(struct block *block)
{
    assert(!block->is_free);
    block->pool->used_bytes -= block->bytes;
    if (block->above && block->above->is_free) {
        bin_remove(block->above);
        merge_with_above(block);
    }
    if (block->below && block->below->is_free) {
        block = block->below;
        bin_remove(block);
        merge_with_above(block);
    }
    bin_insert(block);
    return block;
}

void pool_add_segment(struct pool *pool, struct segment *segment, struct block *record)
{
    *record = (struct block){.start = segment->range.start,
                             .bytes = segment->range.bytes,
                             .pool = pool,
                             .segment = segment};
    bin_insert(record);
}

void pool_remove_segment(struct block *whole)
{
    assert(whole->is_free && block_is_whole_segment(whole));
    bin_remove(whole);
    slab_give(whole->pool->records, whole);
}
