#include "regcache/history.h"

#include <string.h>

/* A gap is bridged if it is no longer than this, or than the buffer beside it. */
#define GAP_BYTES (64 * KIB)

enum { AREAS_MAX = 1024 };

static struct area areas[AREAS_MAX]; /* disjoint, and in the order of their addresses */
static size_t area_count;

/* The areas that overlap are those from the result up to `*end`. */
static size_t find_overlapping(struct interval pages, size_t *end)
{
    size_t first = 0, high = area_count;

    while (first < high) {
        size_t middle = first + (high - first) / 2;

        if (areas[middle].pages.end <= pages.start)
            first = middle + 1;
        else
            high = middle;
    }
    for (*end = first; *end < area_count && areas[*end].pages.start < pages.end;)
        ++*end;
    return first;
}

/* Moves the areas from index `from` on so that they start at index `to`. */
static void shift(size_t from, size_t to)
{
    if (from != to)
        memmove(&areas[to], &areas[from], (area_count - from) * sizeof *areas);
    area_count += to - from;
}

static void merge(struct area *area, const struct area *other)
{
    area->pages = interval_hull(area->pages, other->pages);
    area->access |= other->access;
    area->copied_bytes += other->copied_bytes;
    area->declared_bytes += other->declared_bytes;
    area->failures = (uint8_t)max_size(area->failures, other->failures);
    area->was_registered |= other->was_registered;
    area->is_too_large |= other->is_too_large;
}

struct area *history_note(struct interval pages, unsigned access)
{
    size_t reach = max_size(GAP_BYTES, pages.end - pages.start) + 1, end;
    struct interval nearby = {pages.start - min_size(reach, pages.start), pages.end + reach};
    size_t first = find_overlapping(nearby, &end);
    struct area joined = {pages, .access = access};

    if (first == end && area_count == AREAS_MAX)
        first = end = area_count = 0;
    for (size_t i = first; i < end; i++)
        merge(&joined, &areas[i]);
    shift(end, first + 1);
    areas[first] = joined;
    return &areas[first];
}

struct area *history_find(struct interval pages)
{
    size_t end, first = find_overlapping(pages, &end);

    return first < end ? &areas[first] : NULL;
}

void history_forget(struct interval pages)
{
    size_t end, first = find_overlapping(pages, &end);

    shift(end, first);
}
