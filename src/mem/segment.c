#include "mem/segment.h"

#include "base/heap.h"
#include "mem/arena.h"
#include "mem/numa.h"
#include "regcache/regcache.h"

#include <string.h>

/* The segments that have a source; the arena has its own table. */
static struct segment **by_address;
static size_t segment_count;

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

struct segment *segment_create(size_t bytes, struct memory_source *source)
{
    struct segment *segment = heap_allocate(1, sizeof *segment);

    if (!segment)
        return NULL;
    *segment = (struct segment){{.bytes = bytes, .kind = source->kind, .file = -1}, source};
    if (!source->acquire(source, &segment->range)) {
        free(segment);
        return NULL;
    }
    struct segment **table = heap_resize(by_address, segment_count + 1, sizeof(struct segment *));

    if (!table) {
        source->retire(segment);
        return NULL;
    }
    by_address = table;
    segment->holders = 1;
    size_t place = segments_up_to(segment->range.start);

    memmove(&table[place + 1], &table[place], (segment_count++ - place) * sizeof(struct segment *));
    table[place] = segment;
    return segment;
}

void segment_unlist(struct segment *segment)
{
    size_t place = 0;

    while (place < segment_count && by_address[place] != segment)
        place++;
    if (place == segment_count)
        return;
    memmove(&by_address[place], &by_address[place + 1],
            (--segment_count - place) * sizeof(struct segment *));
}

void segment_retire(struct segment *segment)
{
    segment_unlist(segment);
    region_set_clear(&segment->regions);
    segment->source->retire(segment);
}

struct region *segment_register(struct segment *segment, struct iface *iface)
{
    if (region_set_is_due(&segment->regions, iface))
        region_set_note(&segment->regions, iface,
                        regcache_register_or_evict(iface, &segment->range, ACCESS_ALL));
    return region_set_find(&segment->regions, iface);
}

void segments_deregister(void)
{
    arena_deregister();
    for (size_t i = 0; i < segment_count; i++)
        region_set_clear(&by_address[i]->regions);
}
