/*
 * The shared memory from which message-sized blocks come. Its size is fixed, which bounds what a
 * fork has to copy and what stays with us when all is freed. It is cut into segments as the need
 * arises, and they live for good, so any thread may add one while another looks them up.
 */
#pragma once

#include "mem/segment.h"

#include <stdatomic.h>

#define ARENA_BYTES (64 * MIB)

struct arena {
    /* Release and acquire: whoever reads a pointer sees its target initialised. */
    _Atomic(char *) start;
    _Atomic(struct segment *) by_unit[ARENA_BYTES / SEGMENT_UNIT];
};

extern struct arena arena;

/* NULL for an address outside the arena's segments. */
static inline struct segment *arena_segment_at(const char *address)
{
    size_t offset =
        (uintptr_t)address - (uintptr_t)atomic_load_explicit(&arena.start, memory_order_acquire);

    return offset < ARENA_BYTES
               ? atomic_load_explicit(&arena.by_unit[offset / SEGMENT_UNIT], memory_order_acquire)
               : NULL;
}

/* Call it after the preferred NUMA node has changed. */
void arena_place(void);

void arena_deregister(void);

/* ---- The rest needs the allocator's mutex. ---- */

/* A segment of at least `bytes`, or NULL. */
struct segment *arena_grow(size_t bytes);

/*
 * A forked child must not share the arena, so it gets a private copy in its place. The parent makes
 * that before the fork: `begin`, and then `add` for each range that is in use.
 */
void arena_snapshot_begin(void);
void arena_snapshot_add(const char *start, size_t bytes);
void arena_snapshot_discard(void);

/* In the child, where the arena then grows no more. */
void arena_snapshot_install(void);
