#include "regcache/discards.h"

enum { RANGES_MAX = 128 };

static struct interval ranges[RANGES_MAX]; /* in no order; they may overlap */
static size_t range_count;

/* The pages that would be added in vain if the two were joined. */
static size_t gap_between(struct interval a, struct interval b)
{
    uintptr_t low = min_size(a.end, b.end), high = max_size(a.start, b.start);

    return high > low ? high - low : 0;
}

void discards_add(struct interval pages)
{
    struct interval *nearest = NULL;

    for (struct interval *each = ranges; each < ranges + range_count; each++)
        if (!nearest || gap_between(*each, pages) < gap_between(*nearest, pages))
            nearest = each;
    if (nearest && (range_count == RANGES_MAX || !gap_between(*nearest, pages)))
        *nearest = interval_hull(*nearest, pages);
    else
        ranges[range_count++] = pages;
}

void discards_remove(struct interval pages)
{
    for (size_t i = range_count; i-- > 0;) {
        struct interval below = {ranges[i].start, pages.start}, above = {pages.end, ranges[i].end};
        bool keeps_below = below.start < below.end, keeps_above = above.start < above.end;

        if (!intervals_overlap(ranges[i], pages) ||
            (keeps_below && keeps_above && range_count == RANGES_MAX))
            continue;
        ranges[i] = ranges[--range_count];
        if (keeps_below)
            ranges[range_count++] = below;
        if (keeps_above)
            ranges[range_count++] = above;
    }
}

bool discards_avoid(struct interval buffer, struct interval *surroundings)
{
    bool is_clear = true;

    for (const struct interval *each = ranges; each < ranges + range_count; each++) {
        if (each->end <= buffer.start) {
            surroundings->start = max_size(surroundings->start, each->end);
        } else if (each->start >= buffer.end) {
            surroundings->end = min_size(surroundings->end, each->start);
        } else {
            *surroundings = buffer;
            is_clear = false;
        }
    }
    return is_clear;
}
