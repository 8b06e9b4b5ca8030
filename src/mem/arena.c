#include "mem/arena.h"

#include "base/log.h"
#include "mem/numa.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct arena arena;

static struct segment segments[COUNT_OF(arena.by_unit)]; /* each at the index of its first unit */
static int id;
static size_t used_bytes;
static bool is_private; /* this is a forked child */
static char *snapshot;

static char *arena_start(void)
{
    return atomic_load_explicit(&arena.start, memory_order_acquire);
}

void arena_place(void)
{
    if (arena_start())
        numa_place(arena_start(), ARENA_BYTES);
}

void arena_deregister(void)
{
    for (size_t unit = 0; unit < COUNT_OF(arena.by_unit); unit++) {
        struct segment *segment = atomic_load_explicit(&arena.by_unit[unit], memory_order_acquire);

        if (segment)
            region_set_clear(&segment->regions);
    }
}

/*
 * Segments start small, so that the first ones register under the usual lock limit of 8 MiB, and
 * grow with the arena, so that little is lost at their ends.
 */
struct segment *arena_grow(size_t bytes)
{
    size_t room = ARENA_BYTES - used_bytes, first = used_bytes / SEGMENT_UNIT;

    if (bytes > room || is_private)
        return NULL;
    if (!arena_start()) {
        atomic_store_explicit(&arena.start, shared_pages_create(ARENA_BYTES, &id),
                              memory_order_release);
        arena_place();
    }
    if (!arena_start())
        return NULL;
    struct segment *segment = &segments[first];

    bytes = min_size(align_up(max_size(bytes, used_bytes / 4), SEGMENT_UNIT), room);
    *segment = (struct segment){{arena_start() + used_bytes, bytes, MEMORY_HOST, id, used_bytes},
                                .holders = 1};
    shared_pages_make_huge(segment->range.start, bytes);
    used_bytes += bytes;
    for (size_t unit = first; unit < used_bytes / SEGMENT_UNIT; unit++)
        atomic_store_explicit(&arena.by_unit[unit], segment, memory_order_release);
    return segment;
}

void arena_snapshot_begin(void)
{
    snapshot = used_bytes && !is_private ? pages_map(used_bytes) : NULL;
}

void arena_snapshot_add(const char *start, size_t bytes)
{
    if (snapshot)
        memcpy(snapshot + (start - arena_start()), start, bytes);
}

void arena_snapshot_discard(void)
{
    if (snapshot)
        munmap(snapshot, used_bytes);
}

/* Bypasses the C library, since UCX's hook on mremap drops the new address. */
static bool move_snapshot_into_place(void)
{
    return snapshot && syscall(SYS_mremap, snapshot, used_bytes, used_bytes,
                               MREMAP_MAYMOVE | MREMAP_FIXED, arena_start()) != -1;
}

/* A child that only calls exec needs no copy. Any other must fault, not find other data here. */
void arena_snapshot_install(void)
{
    bool was_private = is_private;

    is_private = true;
    if (was_private || !used_bytes || move_snapshot_into_place())
        return;
    log_error("out of memory for a forked child's copy of %zu MiB from QMP_allocate_memory; the "
              "child will crash if it uses that memory",
              used_bytes / MIB);
    if (mmap(arena_start(), used_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == MAP_FAILED)
        abort();
}
