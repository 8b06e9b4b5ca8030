#include "mem/segment.h"

#include "base/heap.h"
#include "mem/arena.h"
#include "mem/numa.h"
#include "regcache/regcache.h"

#include <string.h>
#include <sys/mman.h>

/* The segments that have a source; the arena has its own table. */
static struct segment **by_address;
static size_t segment_count;
static struct segment *deferred;

bool segments_defer_release;

/* How many segments start at or below `address`. */
static size_t segments_up_to(const char *address)
{
    size_t low = 0, high = segment_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if ((uintptr_t)by_address[middle]->range.start <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct segment *segment_containing(const char *start, size_t bytes)
{
    struct segment *segment = arena_segment_at(start);

    if (!segment) {
        size_t below = segments_up_to(start);

        segment = below ? by_address[below - 1] : NULL;
    }
    return segment && segment_contains(segment, start, bytes) ? segment : NULL;
}

void segments_place(void)
{
    arena_place();
    for (size_t i = 0; i < segment_count; i++)
        if (by_address[i]->range.kind == MEMORY_HOST)
            numa_place(by_address[i]->range.start, by_address[i]->range.bytes);
}

/* The pages would otherwise stay for as long as a peer has them mapped. */
static void unmap_range(const struct memory_range *range)
{
    if (range->kind != MEMORY_HOST)
        return;
    madvise(range->start, range->bytes, MADV_REMOVE);
    munmap(range->start, range->bytes);
}

/* Where shared memory cannot be had, private memory serves: messages in it are only slower. */
static bool map_range(struct memory_range *range)
{
    int id;

    if ((range->start = shared_pages_create(range->bytes, &id)))
        range->file = id;
    else if ((range->start = pages_map(range->bytes)))
        madvise(range->start, range->bytes, MADV_DONTFORK);
    else
        return false;
    numa_place(range->start, range->bytes);
    shared_pages_make_huge(range->start, range->bytes);
    return true;
}

static bool acquire_range(struct memory_range *range, size_t bytes, struct memory_source *source)
{
    *range = (struct memory_range){.bytes = bytes, .kind = source->kind, .file = -1};
    if (range->kind == MEMORY_HOST && !map_range(range))
        return false;
    if (source->acquire(source, range))
        return true;
    unmap_range(range);
    return false;
}

struct segment *segment_create(size_t bytes, struct memory_source *source)
{
    struct segment **table = heap_resize(by_address, segment_count + 1, sizeof(struct segment *));

    if (!table)
        return NULL;
    by_address = table;
    struct segment *segment = heap_allocate(1, sizeof *segment);

    if (!segment)
        return NULL;
    segment->source = source;
    if (!acquire_range(&segment->range, bytes, source)) {
        free(segment);
        return NULL;
    }
    segment->holders = 1;
    size_t place = segments_up_to(segment->range.start);

    memmove(&table[place + 1], &table[place], (segment_count++ - place) * sizeof(struct segment *));
    table[place] = segment;
    return segment;
}

void segment_destroy(struct segment *segment)
{
    const struct memory_range *range = &segment->range;

    if (segments_defer_release) {
        segment->next_deferred = deferred;
        deferred = segment;
        return;
    }
    size_t above = segments_up_to(range->start);

    memmove(&by_address[above - 1], &by_address[above],
            (segment_count-- - above) * sizeof(struct segment *));
    region_set_clear(&segment->regions);
    segment->source->release(segment->source, range);
    unmap_range(range);
    free(segment);
}

void segments_release_deferred(void)
{
    segments_defer_release = false;
    while (deferred) {
        struct segment *segment = deferred;

        deferred = segment->next_deferred;
        segment_destroy(segment);
    }
}

struct region *segment_register(struct segment *segment, struct iface *iface)
{
    if (region_set_is_due(&segment->regions, iface))
        region_set_note(&segment->regions, iface,
                        regcache_register_or_evict(iface, &segment->range, ACCESS_ALL));
    return region_set_find(&segment->regions, iface);
}

bool segments_evict(void)
{
    size_t evicted = 0;

    for (size_t i = 0; i < segment_count; i++) {
        struct segment *segment = by_address[i];

        if (segment->range.kind == MEMORY_DEVICE && segment->holders == 1 &&
            !segment->has_left_pool)
            evicted += region_set_clear(&segment->regions);
    }
    for (size_t i = 0; evicted && i < segment_count; i++) {
        struct region_set *regions = &by_address[i]->regions;

        if (by_address[i]->range.kind == MEMORY_DEVICE)
            memset(regions->backoffs, 0, sizeof regions->backoffs);
    }
    return evicted > 0;
}

void segments_deregister(void)
{
    arena_deregister();
    for (size_t i = 0; i < segment_count; i++)
        region_set_clear(&by_address[i]->regions);
}
