/*
 * Blocks of ordinary private memory, as malloc gives: fields, and whatever the arena has no room
 * for. Freed ones wait in a cache, so that a program that allocates for every exchange finds its
 * pages again, and their registration.
 */
#pragma once

#include "mem/block.h"

#define PRIVATE_CACHE_BYTES (192 * MIB)

/* Memory of a length from block_length_for, or NULL. These two take long, and need no mutex. */
char *private_memory_acquire(size_t bytes);
void private_memory_release(char *start, size_t bytes);

/* ---- The cache needs the allocator's mutex. ---- */

/* A block of at least this length and not much more, or NULL. */
struct block *private_cache_take(size_t bytes);

/* Both move what has to be released to `evicted`, linked by age. */
void private_cache_put(struct block *block, struct list *evicted);
void private_cache_flush(struct list *evicted);
