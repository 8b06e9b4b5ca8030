#include "dt/copy.h"

#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

/* Shorter pieces would leave too many lines half written, which costs more than streaming saves. */
enum { STREAM_PIECE_MIN = 1024 };

#define PREFETCH_DISTANCE (2 * KIB)

static inline char *target_of(const struct pieces *pieces, size_t index)
{
    return pieces->to + (ptrdiff_t)index * pieces->to_spacing;
}

static inline const char *source_of(const struct pieces *pieces, size_t index)
{
    return pieces->from + (ptrdiff_t)index * pieces->from_spacing;
}

/*
 * Copies each piece in steps of a constant `unit`, which compile to plain moves; the last step
 * overlaps the one before. A lattice face has thousands of pieces that are too short for a call.
 */
static inline void copy_in_units(struct pieces pieces, size_t unit)
{
    for (size_t i = 0; i < pieces.count; i++) {
        char *to = target_of(&pieces, i);
        const char *from = source_of(&pieces, i);

        for (size_t done = 0; done + unit < pieces.bytes; done += unit)
            memcpy(to + done, from + done, unit);
        memcpy(to + pieces.bytes - unit, from + pieces.bytes - unit, unit);
    }
}

void copy_pieces(const struct pieces *pieces)
{
    size_t bytes = pieces->bytes;

    if (bytes > 128 || bytes < 4)
        for (size_t i = 0; i < pieces->count; i++)
            memcpy(target_of(pieces, i), source_of(pieces, i), bytes);
    else if (bytes >= 32)
        copy_in_units(*pieces, 32);
    else if (bytes >= 16)
        copy_in_units(*pieces, 16);
    else if (bytes >= 8)
        copy_in_units(*pieces, 8);
    else
        copy_in_units(*pieces, 4);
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

void prefetch_pieces(const struct pieces *pieces)
{
    if (pieces->bytes < 2 * PREFETCH_DISTANCE) {
        copy_pieces(pieces);
        return;
    }
    for (size_t i = 0; i < pieces->count; i++)
        prefetch_bytes(target_of(pieces, i), source_of(pieces, i), pieces->bytes);
}

#if defined(__x86_64__)

/* The C library leaves this instruction unused on many processors that are good at it. */
void string_copy_pieces(const struct pieces *pieces)
{
    if (pieces->bytes < STREAM_PIECE_MIN) {
        copy_pieces(pieces);
        return;
    }
    for (size_t i = 0; i < pieces->count; i++) {
        char *to = target_of(pieces, i);
        const char *from = source_of(pieces, i);
        size_t bytes = pieces->bytes;

        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    }
}

static void stream_bytes(char *to, const char *from, size_t bytes)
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

void stream_pieces(const struct pieces *pieces)
{
    if (pieces->bytes < STREAM_PIECE_MIN) {
        copy_pieces(pieces);
        return;
    }
    for (size_t i = 0; i < pieces->count; i++)
        stream_bytes(target_of(pieces, i), source_of(pieces, i), pieces->bytes);
    /* A release store does not order streaming stores, and the next frame says that they are in. */
    _mm_sfence();
}

#else

void string_copy_pieces(const struct pieces *pieces)
{
    copy_pieces(pieces);
}

void stream_pieces(const struct pieces *pieces)
{
    copy_pieces(pieces);
}

#endif
