#include "core/gauge.h"

#include "base/clock.h"

enum { CHUNKS_PER_TRIAL = 64 };

static void pack(void *to, struct cursor *from, size_t bytes, bool streams)
{
    struct layout packed = layout_contiguous(to, bytes);
    struct cursor cursor = cursor_at_start(&packed);

    if (streams)
        cursor_stream(&cursor, from, bytes);
    else
        cursor_pack(to, from, bytes);
}

/* One that was interrupted must not decide, so a time can at most double what is known. */
static void note(uint32_t *recent, uint64_t nanoseconds)
{
    uint64_t known = *recent ? *recent : min_size(nanoseconds, MILLISECOND);

    *recent = (uint32_t)((3 * known + min_size(nanoseconds, 2 * known)) / 4);
}

void gauge_pack(struct gauge *gauge, void *to, struct cursor *from, size_t bytes)
{
    uint32_t turn = gauge->chunks++ % CHUNKS_PER_TRIAL;

    if (turn >= 2) {
        /* With a margin, since streaming also sends the reader to memory. */
        pack(to, from, bytes, 2 * gauge->nanoseconds[false] > 3 * gauge->nanoseconds[true]);
        return;
    }
    uint64_t start = clock_now();

    pack(to, from, bytes, turn);
    note(&gauge->nanoseconds[turn], clock_now() - start);
}
