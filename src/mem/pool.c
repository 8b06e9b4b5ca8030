#include "mem/pool.h"

#include "base/slab.h"
#include "mem/segment.h"

/* A larger block has a segment of its own, which goes back to the system when it is freed. */
#define SHARED_SEGMENT_MAX (32 * MIB)

/* Empty segments keep their pages and registrations for the next exchange, up to this much. */
#define IDLE_BYTES_MAX (256 * MIB)

#define BLOCK_BYTES_MAX ((size_t)1 << 56)

enum { FIT_TRIES = 8 };

static struct slab blocks = SLAB_OF(struct block);

struct pool host_pool;

static bool is_whole_segment(const struct block *block)
{
    return !block->below && !block->above;
}

static bool comes_aligned(size_t alignment)
{
    return alignment <= CACHE_LINE && (alignment & (alignment - 1)) == 0;
}

static void bin_insert(struct block *block)
{
    struct pool *pool = block->pool;
    unsigned bin = floor_log2(block->bytes);

    if (!(pool->filled_bins >> bin & 1))
        list_init(&pool->bins[bin]);
    pool->filled_bins |= UINT64_C(1) << bin;
    list_insert_after(&pool->bins[bin], &block->in_bin);
    block->is_free = true;
    if (is_whole_segment(block))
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
    if (is_whole_segment(block))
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
            if (higher_bins && ++tries == FIT_TRIES)
                break;
        }
    }
    if (!higher_bins)
        return NULL;
    bin += 1 + (unsigned)__builtin_ctzll(higher_bins);
    return container_of(pool->bins[bin].next, struct block, in_bin);
}

/*
 * Segments start small, so that the first ones register under the usual lock limit of 8 MiB, and
 * grow with the pool, so that there are never many.
 */
static NOINLINE struct block *add_segment(struct pool *pool, size_t bytes)
{
    size_t usual = min_size(pool->shared_bytes / 4, SHARED_SEGMENT_MAX);
    size_t segment_bytes = align_up(max_size(bytes, usual), SEGMENT_UNIT);
    struct block *block = slab_take(&blocks);

    if (!block)
        return NULL;
    struct segment *segment = segment_create(segment_bytes, pool->source);

    if (!segment) {
        slab_give(&blocks, block);
        return NULL;
    }
    *block = (struct block){
        .start = segment->range.start, .bytes = segment_bytes, .pool = pool, .segment = segment};
    if (segment_bytes <= SHARED_SEGMENT_MAX)
        pool->shared_bytes += segment_bytes;
    return block;
}

static NOINLINE void remove_segment(struct block *whole)
{
    if (whole->bytes <= SHARED_SEGMENT_MAX)
        whole->pool->shared_bytes -= whole->bytes;
    whole->segment->has_left_pool = true;
    segment_drop(whole->segment);
    slab_give(&blocks, whole);
}

/* Without a record for the rest, the block simply stays longer than was asked. */
static void split(struct block *block, size_t bytes)
{
    struct block *rest = block->bytes > bytes ? slab_take(&blocks) : NULL;

    if (!rest)
        return;
    rest->start = block->start + bytes;
    rest->bytes = block->bytes - bytes;
    rest->pool = block->pool;
    rest->segment = block->segment;
    rest->below = block;
    rest->above = block->above;
    rest->is_recent = false;
    if (rest->above)
        rest->above->below = rest;
    block->above = rest;
    block->bytes = bytes;
    bin_insert(rest);
}

static void merge_with_above(struct block *block)
{
    struct block *above = block->above;

    block->bytes += above->bytes;
    block->above = above->above;
    if (block->above)
        block->above->below = block;
    slab_give(&blocks, above);
}

static bool is_surplus(const struct block *block)
{
    return is_whole_segment(block) && (block->bytes > SHARED_SEGMENT_MAX ||
                                       block->pool->idle_bytes + block->bytes > IDLE_BYTES_MAX);
}

static NOINLINE void merge_and_bin(struct block *block)
{
    block->is_recent = false;
    if (block->above && block->above->is_free) {
        bin_remove(block->above);
        merge_with_above(block);
    }
    if (block->below && block->below->is_free) {
        block = block->below;
        bin_remove(block);
        merge_with_above(block);
    }
    if (is_surplus(block) && !(segments_must_stay && block->pool->source))
        remove_segment(block);
    else
        bin_insert(block);
}

static NOINLINE struct block *carve(struct pool *pool, size_t bytes, size_t alignment)
{
    if (unlikely(bytes > BLOCK_BYTES_MAX || alignment > BLOCK_BYTES_MAX))
        return NULL;
    while (pool->recent_count)
        merge_and_bin(pool->recent[--pool->recent_count]);
    size_t needed =
        align_up(max_size(bytes, 1) + (comes_aligned(alignment) ? 0 : alignment - 1), CACHE_LINE);
    struct block *block = find_free_block(pool, needed);

    if (likely(block))
        bin_remove(block);
    else
        block = add_segment(pool, needed);
    if (unlikely(!block))
        return NULL;
    if (needed <= SHARED_SEGMENT_MAX)
        split(block, needed);
    block->data = block->start;
    if (!comes_aligned(alignment))
        block->data += (alignment - (uintptr_t)block->start % alignment) % alignment;
    return block;
}

struct block *pool_take(struct pool *pool, size_t bytes, size_t alignment)
{
    struct block *block = pool->recent_count ? pool->recent[pool->recent_count - 1] : NULL;

    if (!block || block->bytes != align_up(bytes, CACHE_LINE) || !comes_aligned(alignment))
        return carve(pool, bytes, alignment);
    pool->recent_count--;
    block->is_recent = false;
    block->data = block->start;
    return block;
}

/* A recent block keeps its segment, so there are none in a pool that may have to shrink. */
void pool_free(struct block *block)
{
    struct pool *pool = block->pool;

    if (pool->recent_count == POOL_RECENT_MAX || pool->shared_bytes > IDLE_BYTES_MAX ||
        block->bytes > SHARED_SEGMENT_MAX || pool->source) {
        merge_and_bin(block);
        return;
    }
    block->is_recent = true;
    pool->recent[pool->recent_count++] = block;
}

void pool_trim(struct pool *pool)
{
    for (unsigned bin = floor_log2(SEGMENT_UNIT); bin < POOL_BINS; bin++) {
        if (!(pool->filled_bins >> bin & 1))
            continue;
        list_for_each_safe(node, &pool->bins[bin]) {
            struct block *block = container_of(node, struct block, in_bin);

            if (is_whole_segment(block) &&
                (block->bytes > SHARED_SEGMENT_MAX || pool->idle_bytes > IDLE_BYTES_MAX)) {
                bin_remove(block);
                remove_segment(block);
            }
        }
    }
}

bool pool_block_is_live(const struct block *block)
{
    return slab_is_live(&blocks, block) && !block->is_free && !block->is_recent;
}
