#include "core/gauge.h"

#include "base/clock.h"

/* A chunk is one slice, or nearly. */
#define SLICE_BYTES (16 * KIB)
#define TIMED_BYTES_MIN (15 * KIB)

enum { SLICES_PER_TRIAL = 64 };

/* One that was interrupted must not decide, so a time can at most double what is known. */
static void note(uint32_t *recent, uint64_t nanoseconds)
{
    uint64_t known = *recent ? *recent : min_size(nanoseconds, MILLISECOND);

    *recent = (uint32_t)((3 * known + min_size(nanoseconds, 2 * known)) / 4);
}

static void copy_slice(struct gauge *gauge, struct cursor *to, struct cursor *from, size_t bytes)
{
    uint32_t turn = bytes >= TIMED_BYTES_MIN ? gauge->slices++ % SLICES_PER_TRIAL : UINT32_MAX;
    bool is_trial = turn < 2;
    /* With a margin, since streaming also sends the reader to memory. */
    bool streams = is_trial ? turn : 2 * gauge->nanoseconds[false] > 3 * gauge->nanoseconds[true];
    uint64_t start = is_trial ? clock_now() : 0;

    (streams ? cursor_stream : cursor_prefetch)(to, from, bytes);
    if (is_trial)
        note(&gauge->nanoseconds[turn], clock_now() - start);
}

void gauge_copy(struct gauge *gauge, struct cursor *to, struct cursor *from, size_t bytes)
{
    for (size_t slice; bytes; bytes -= slice)
        copy_slice(gauge, to, from, slice = min_size(bytes, SLICE_BYTES));
}
