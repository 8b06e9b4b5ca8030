#include "dt/iter.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

/* Shorter blocks leave too many lines half written for non-temporal or string stores to pay. */
enum { LONG_BLOCK_MIN = 1024 };

#define PREFETCH_DISTANCE (2 * KIB)

static inline char *target_of(const struct strided_copy *copy, size_t index)
{
    return copy->to + (ptrdiff_t)index * copy->to_spacing;
}

static inline const char *source_of(const struct strided_copy *copy, size_t index)
{
    return copy->from + (ptrdiff_t)index * copy->from_spacing;
}

/*
 * Copies each block in steps of a constant `unit`, which compile to plain moves; the last step
 * overlaps the one before. A lattice face has thousands of blocks that are too short for a call.
 */
static inline void copy_in_units(struct strided_copy copy, size_t unit)
{
    for (size_t i = 0; i < copy.count; i++) {
        char *to = target_of(&copy, i);
        const char *from = source_of(&copy, i);

        for (size_t done = 0; done + unit < copy.bytes; done += unit)
            memcpy(to + done, from + done, unit);
        memcpy(to + copy.bytes - unit, from + copy.bytes - unit, unit);
    }
}

static void copy_plainly(const struct strided_copy *copy)
{
    size_t bytes = copy->bytes;

    if (bytes > 128 || bytes < 4)
        for (size_t i = 0; i < copy->count; i++)
            memcpy(target_of(copy, i), source_of(copy, i), bytes);
    else if (bytes >= 32)
        copy_in_units(*copy, 32);
    else if (bytes >= 16)
        copy_in_units(*copy, 16);
    else if (bytes >= 8)
        copy_in_units(*copy, 8);
    else
        copy_in_units(*copy, 4);
}

static void prefetch_bytes(char *to, const char *from, size_t bytes)
{
    size_t done = 0;

    for (size_t ahead = 0; ahead < PREFETCH_DISTANCE; ahead += CACHE_LINE) {
        __builtin_prefetch(from + ahead);
        prefetch_for_writing(to + ahead);
    }
    for (; done + PREFETCH_DISTANCE < bytes; done += CACHE_LINE) {
        __builtin_prefetch(from + done + PREFETCH_DISTANCE);
        prefetch_for_writing(to + done + PREFETCH_DISTANCE);
        memcpy(to + done, from + done, CACHE_LINE);
    }
    memcpy(to + done, from + done, bytes - done);
}

#if defined(__x86_64__)

/* The C library leaves this instruction unused on many processors that are good at it. */
static void copy_bytes_string(char *to, const char *from, size_t bytes)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

static void copy_bytes_nt(char *to, const char *from, size_t bytes)
{
    size_t done = -(uintptr_t)to % CACHE_LINE;

    memcpy(to, from, done);
    for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
        const __m128i *source = (const void *)(from + done);
        __m128i *target = (void *)(to + done);

        for (size_t i = 0; i < CACHE_LINE / sizeof *source; i++)
            _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
    }
    memcpy(to + done, from + done, bytes - done);
}

#endif

static inline void copy_each(const struct strided_copy *copy,
                             void (*copy_one)(char *to, const char *from, size_t bytes))
{
    for (size_t i = 0; i < copy->count; i++)
        copy_one(target_of(copy, i), source_of(copy, i), copy->bytes);
}

void copy_blocks(const struct strided_copy *copy, enum copy_style style)
{
    if (style == COPY_PREFETCHING && copy->bytes >= 2 * PREFETCH_DISTANCE) {
        copy_each(copy, prefetch_bytes);
#if defined(__x86_64__)
    } else if (style == COPY_STRING && copy->bytes >= LONG_BLOCK_MIN) {
        copy_each(copy, copy_bytes_string);
    } else if (style == COPY_NT && copy->bytes >= LONG_BLOCK_MIN) {
        copy_each(copy, copy_bytes_nt);
        /* A release store does not order non-temporal stores, and the next frame tells of them. */
        _mm_sfence();
#endif
    } else {
        copy_plainly(copy);
    }
}
