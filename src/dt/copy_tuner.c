#include "dt/copy_tuner.h"

#include "base/clock.h"

/* The chunks of every transport are longer. */
#define TIMED_BYTES_MIN (7 * KIB)

/* Of so many slices, one tries each style; and one in so many times the chosen style. */
enum { SLICES_PER_TRIAL = 128, SLICES_PER_TIMING = 8 };

/* One that was interrupted must not decide, so a time can at most double what is known. */
void gauge_note(uint32_t *cost, uint64_t nanoseconds, size_t bytes)
{
    uint64_t timed = min_size(nanoseconds * GAUGE_BYTES / bytes + 1, MILLISECOND);
    uint64_t known = *cost && 2 * timed > *cost ? *cost : timed;

    *cost = (uint32_t)((3 * known + min_size(timed, 2 * known)) / 4);
}

/* Streaming needs a margin, since it also sends the reader to memory. */
static void choose(struct gauge *gauge)
{
    const uint32_t *costs = gauge->costs;

    gauge->choice = costs[COPY_STRING] && costs[COPY_STRING] < costs[COPY_PREFETCHING]
                        ? COPY_STRING
                        : COPY_PREFETCHING;
    if (costs[COPY_STREAMING] && 3 * costs[COPY_STREAMING] < 2 * gauge_cost(gauge))
        gauge->choice = COPY_STREAMING;
}

static void copy_slice(struct gauge *gauge, struct cursor *to, struct cursor *from, size_t bytes,
                       unsigned styles)
{
    static void (*const copy[])(struct cursor *, struct cursor *, size_t) = {
        [COPY_PREFETCHING] = cursor_prefetch,
        [COPY_STRING] = cursor_string_copy,
        [COPY_STREAMING] = cursor_stream,
    };
    uint32_t turn = bytes >= TIMED_BYTES_MIN ? gauge->slices++ % SLICES_PER_TRIAL : UINT32_MAX;
    unsigned style = turn < styles ? turn : gauge->choice;
    bool is_timed = turn < styles || turn % SLICES_PER_TIMING == 0;
    uint64_t start = is_timed ? clock_now() : 0;

    copy[style](to, from, bytes);
    if (!is_timed)
        return;
    gauge_note(&gauge->costs[style], clock_now() - start, bytes);
    choose(gauge);
}

void gauge_copy(struct gauge *gauge, struct cursor *to, struct cursor *from, size_t bytes,
                bool may_stream)
{
    for (size_t slice; bytes; bytes -= slice)
        copy_slice(gauge, to, from, slice = min_size(bytes, GAUGE_BYTES),
                   may_stream ? COPY_STYLES : COPY_STREAMING);
}
