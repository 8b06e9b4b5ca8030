#include "dt/copy_tuner.h"

#include "base/clock.h"

/* Every SLICES_PER_TRIAL slices each style is tried; the chosen one is timed more often. */
enum { SLICES_PER_TRIAL = 128, SLICES_PER_TIMING = 8 };

/* An interrupted copy must not decide, so a sample counts as at most twice the known cost. */
void copy_cost_update(uint32_t *cost, uint64_t nanoseconds, size_t bytes)
{
    uint64_t timed = min_size(nanoseconds * COPY_COST_BYTES / bytes + 1, MILLISECOND);
    uint64_t known = *cost && 2 * timed > *cost ? *cost : timed;

    *cost = (uint32_t)((3 * known + min_size(timed, 2 * known)) / 4);
}

/* Non-temporal stores must win by a margin, since they also send the reader to memory. */
static void choose(struct copy_tuner *tuner)
{
    const uint32_t *costs = tuner->costs;

    tuner->choice = costs[COPY_STRING] && costs[COPY_STRING] < costs[COPY_PREFETCHING]
                        ? COPY_STRING
                        : COPY_PREFETCHING;
    if (costs[COPY_NT] && 3 * costs[COPY_NT] < 2 * tuned_copy_cost(tuner))
        tuner->choice = COPY_NT;
}

static void copy_slice(struct copy_tuner *tuner, struct iter *to, struct iter *from, size_t bytes,
                       unsigned styles)
{
    uint32_t turn = bytes >= COPY_TUNED_BYTES_MIN ? tuner->slices++ % SLICES_PER_TRIAL : UINT32_MAX;
    unsigned style = turn < styles ? turn : tuner->choice;
    bool is_timed = turn < styles || turn % SLICES_PER_TIMING == 0;
    uint64_t start = is_timed ? clock_now() : 0;

    iter_copy(to, from, bytes, style);
    if (!is_timed)
        return;
    copy_cost_update(&tuner->costs[style], clock_now() - start, bytes);
    choose(tuner);
}

void tuned_copy(struct copy_tuner *tuner, struct iter *to, struct iter *from, size_t bytes,
                bool may_use_nt)
{
    for (size_t slice; bytes; bytes -= slice)
        copy_slice(tuner, to, from, slice = min_size(bytes, COPY_COST_BYTES),
                   may_use_nt ? COPY_STYLES : COPY_NT);
}
