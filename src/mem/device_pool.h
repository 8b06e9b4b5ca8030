/*
 * A pool of memory that is on a GPU, or is pinned for one. It takes segments from its source and
 * gives them back as the need changes. All calls need the library's lock.
 */
#pragma once

#include "mem/pool.h"
#include "mem/segment.h"

struct device_pool {
    struct pool blocks;
    struct memory_source source;
    size_t ordinary_bytes; /* in segments that may hold several blocks */
};

void device_pool_init(struct device_pool *pool, struct memory_source source);

/* NULL when out of memory. */
struct block *device_pool_allocate(struct device_pool *pool, size_t bytes, size_t alignment);

/* The block can be taken again until the pool is trimmed. */
void device_pool_free(struct block *block);

/* Retires the empty segments that it does not keep. */
void device_pool_trim(struct device_pool *pool);

/* False for other memory, and for a block that has been freed until its record is used again. */
bool device_pool_owns(const struct block *block);
