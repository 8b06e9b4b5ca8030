/*
 * The allocator behind QMP_allocate_memory. Blocks of a message's size come from the shared arena,
 * and all others are private. Any thread may call it at any time, without the library's lock.
 *
 * Programs allocate and free around every exchange, so each thread keeps the short blocks that it
 * has freed. Taking one of those needs no mutex.
 */
#pragma once

#include "mem/block.h"

#define SHARED_BLOCK_MAX (8 * MIB)

/* NULL when out of memory. */
struct block *block_allocate(size_t bytes, size_t alignment);

void block_free(struct block *block);

/*
 * The same for the library's own use, under its lock. A progress thread often takes what the
 * program's thread gives back, so these have one cache for all threads.
 */
struct block *scratch_allocate(size_t bytes);
void scratch_free(struct block *block);

/* Returns the private blocks that wait for reuse to the system. */
void allocator_release_cached(void);

/* False for other memory, and for a block that has been freed until its record is used again. */
bool allocator_owns(const struct block *block);

/* Whether a forked child gets the memory as it was. Only a lack of memory prevents that. */
bool allocator_handles_forks(void);
