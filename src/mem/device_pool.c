#include "mem/device_pool.h"

/* A larger block has a segment of its own, which goes back to the source when it is freed. */
#define ORDINARY_SEGMENT_MAX (32 * MIB)

/* Empty segments keep their registrations for the next exchange, up to this much. */
#define IDLE_BYTES_MAX (256 * MIB)

static struct slab records = SLAB_OF(struct block);

static struct device_pool *pool_of(const struct block *block)
{
    return container_of(block->pool, struct device_pool, blocks);
}

void device_pool_init(struct device_pool *pool, struct memory_source source)
{
    *pool = (struct device_pool){{&records}, source};
}

/* Segments grow with the pool, so that there are never many. */
static bool grow(struct device_pool *pool, size_t bytes)
{
    size_t usual = min_size(pool->ordinary_bytes / 4, ORDINARY_SEGMENT_MAX);
    struct block *record = slab_take(&records);

    if (!record)
        return false;
    bytes = align_up(max_size(bytes, usual), SEGMENT_UNIT);
    struct segment *segment = segment_create(bytes, &pool->source);

    if (!segment) {
        slab_give(&records, record);
        return false;
    }
    pool_add_segment(&pool->blocks, segment, record);
    if (bytes <= ORDINARY_SEGMENT_MAX)
        pool->ordinary_bytes += bytes;
    return true;
}

struct block *device_pool_allocate(struct device_pool *pool, size_t bytes, size_t alignment)
{
    size_t length = block_length_for(bytes, alignment);

    if (!length)
        return NULL;
    if (length > ORDINARY_SEGMENT_MAX)
        length = align_up(length, SEGMENT_UNIT);
    struct block *block = pool_take(&pool->blocks, length);

    if (!block && grow(pool, length))
        block = pool_take(&pool->blocks, length);
    return block ? block_align(block, alignment) : NULL;
}

static void remove_if_surplus(struct block *block)
{
    struct segment *segment = block->segment;

    if (!block_is_whole_segment(block) ||
        (block->bytes <= ORDINARY_SEGMENT_MAX && block->pool->idle_bytes <= IDLE_BYTES_MAX))
        return;
    if (block->bytes <= ORDINARY_SEGMENT_MAX)
        pool_of(block)->ordinary_bytes -= block->bytes;
    pool_remove_segment(block);
    segment->has_left_pool = true;
    segment_drop(segment);
}

void device_pool_free(struct block *block)
{
    pool_give(block);
}

void device_pool_trim(struct device_pool *pool)
{
    for (unsigned bin = floor_log2(SEGMENT_UNIT); bin < POOL_BINS; bin++)
        if (pool->blocks.filled_bins >> bin & 1)
            list_for_each_safe(node, &pool->blocks.bins[bin])
                remove_if_surplus(container_of(node, struct block, in_bin));
}

bool device_pool_owns(const struct block *block)
{
    return slab_is_live(&records, block) && !block->is_free;
}
