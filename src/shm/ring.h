/*
 * A ring of packets in shared memory, with one writer and one reader.
 *
 * A packet starts on a cache line with one word that holds its position and its length. The reader
 * polls that word and no shared index, so a short packet costs one transfer of one line. The writer
 * reads the reader's position only when the ring looks full.
 *
 * A packet that does not fit beside that word starts on the next line, so that the reader does not
 * take the line away from a writer who is still filling it.
 */
#pragma once

#include "base/bytes.h"

#include <stdatomic.h>

#define RING_BYTES (256 * KIB)
#define RING_HEADER sizeof(uint64_t)
#define RING_SHORT_MAX (CACHE_LINE - RING_HEADER)
#define RING_PREFETCH_MAX (4 * KIB)

/*
 * A header is (position / CACHE_LINE + 1) << 20 | length. The position never repeats within 2^50
 * bytes, and is rewritten on every lap. The length RING_WRAP sends the reader to the start.
 */
#define RING_LENGTH_BITS 20
#define RING_WRAP ((UINT64_C(1) << RING_LENGTH_BITS) - 1)

struct ring {
    /* Two lines apart from everything else, since processors fetch lines in pairs. */
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t read_position;
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t is_reader_awake; /* see wakeup.h */
    _Atomic uint32_t writer_cannot_wake;
    _Alignas(2 * CACHE_LINE) char bytes[RING_BYTES];
};

struct ring_writer {
    struct ring *ring;
    uint64_t position;
    uint64_t limit; /* the end of the space known to be free */
};

struct ring_reader {
    struct ring *ring;
    uint64_t position;
    uint64_t published;
};

static inline _Atomic uint64_t *ring_header_at(struct ring *ring, uint64_t position)
{
    return (_Atomic uint64_t *)(void *)&ring->bytes[position % RING_BYTES];
}

static inline uint64_t ring_stamp(uint64_t position)
{
    return (position / CACHE_LINE + 1) << RING_LENGTH_BITS;
}

static inline uint64_t ring_footprint(size_t length)
{
    return length <= RING_SHORT_MAX ? CACHE_LINE : CACHE_LINE + align_up(length, CACHE_LINE);
}

static inline char *ring_line_at(struct ring *ring, uint64_t position)
{
    return &ring->bytes[position % RING_BYTES];
}

static inline void ring_publish(struct ring_writer *writer, uint64_t length, uint64_t next)
{
    _Atomic uint64_t *next_header = ring_header_at(writer->ring, next);

    /*
     * The reader looks at `next` before we write there, and finds what the last lap left. That may
     * be payload, and payload may look like the header it expects.
     */
    uint64_t stale = atomic_load_explicit(next_header, memory_order_relaxed);

    if (unlikely((stale & ~RING_WRAP) == ring_stamp(next)))
        atomic_store_explicit(next_header, 0, memory_order_relaxed);
    /* Release: the header publishes the packet, that erasure, and the buffers it announces. */
    atomic_store_explicit(ring_header_at(writer->ring, writer->position),
                          ring_stamp(writer->position) | length, memory_order_release);
    writer->position = next;
}

/* One line past every packet must be free too, for the sake of the erasure above. */
static inline bool ring_has_space(struct ring_writer *writer, uint64_t bytes)
{
    uint64_t end = writer->position + bytes + CACHE_LINE;

    /* Acquire: the reader has finished with the bytes that we are about to overwrite. */
    if (unlikely(end > writer->limit))
        writer->limit =
            atomic_load_explicit(&writer->ring->read_position, memory_order_acquire) + RING_BYTES;
    return end <= writer->limit;
}

/* The header's line of a packet of this footprint; NULL if the ring is full. */
static ALWAYS_INLINE char *ring_make_room(struct ring_writer *writer, uint64_t footprint)
{
    uint64_t to_end = RING_BYTES - writer->position % RING_BYTES;

    if (unlikely(footprint > to_end)) {
        if (!ring_has_space(writer, to_end))
            return NULL;
        ring_publish(writer, RING_WRAP, writer->position + to_end);
    }
    return likely(ring_has_space(writer, footprint)) ? ring_line_at(writer->ring, writer->position)
                                                     : NULL;
}

/* Space for a packet of exactly `bytes`, for ring_commit_exactly; NULL if the ring is full. */
static ALWAYS_INLINE void *ring_reserve_exactly(struct ring_writer *writer, size_t bytes)
{
    char *line = ring_make_room(writer, ring_footprint(bytes));

    return !line ? NULL : line + (bytes <= RING_SHORT_MAX ? RING_HEADER : CACHE_LINE);
}

static inline void ring_commit_exactly(struct ring_writer *writer, size_t bytes)
{
    assert(writer->position + ring_footprint(bytes) + CACHE_LINE <= writer->limit);
    ring_publish(writer, bytes, writer->position + ring_footprint(bytes));
}

/* Space for `bytes` or more, up to `*room`; NULL if the ring is full. */
static ALWAYS_INLINE void *ring_reserve(struct ring_writer *writer, size_t bytes, size_t *room)
{
    char *line = ring_make_room(writer, ring_footprint(max_size(bytes, CACHE_LINE)));

    if (unlikely(!line))
        return NULL;
    *room = min_size(RING_BYTES - writer->position % RING_BYTES,
                     writer->limit - CACHE_LINE - writer->position) -
            CACHE_LINE;
    return line + CACHE_LINE;
}

static inline void ring_commit(struct ring_writer *writer, size_t bytes)
{
    char *line = ring_line_at(writer->ring, writer->position);

    for (size_t done = 0; bytes <= RING_SHORT_MAX && done < bytes; done += 8)
        memcpy(line + RING_HEADER + done, line + CACHE_LINE + done, 8);
    ring_commit_exactly(writer, bytes);
    /* The reader has these lines from the last lap, and the next packet is probably as long. */
    uint64_t end = writer->position + min_size(bytes, RING_PREFETCH_MAX) + 3 * CACHE_LINE;

    for (uint64_t ahead = writer->position + CACHE_LINE; ahead < end; ahead += CACHE_LINE)
        prefetch_for_writing(ring_line_at(writer->ring, ahead));
}

/* The next packet, or NULL. It stays in place until ring_release. */
static inline const char *ring_take(struct ring_reader *reader, size_t *bytes)
{
    for (;;) {
        size_t offset = reader->position % RING_BYTES;
        /* Acquire: pairs with the release in ring_publish. */
        uint64_t header = atomic_load_explicit(ring_header_at(reader->ring, reader->position),
                                               memory_order_acquire);
        uint64_t length = header & RING_WRAP;

        if (header - length != ring_stamp(reader->position))
            return NULL;
        if (likely(ring_footprint(length) <= RING_BYTES - offset)) {
            reader->position += ring_footprint(length);
            *bytes = length;
            return &reader->ring
                        ->bytes[offset + (length <= RING_SHORT_MAX ? RING_HEADER : CACHE_LINE)];
        }
        reader->position += RING_BYTES - offset;
    }
}

/*
 * Gives back the space of every packet taken. Small amounts are saved up: that cannot stall the
 * writer, since no packet needs anywhere near the rest of the ring.
 */
static inline void ring_release(struct ring_reader *reader)
{
    if (likely(reader->position - reader->published < RING_BYTES / 16))
        return;
    reader->published = reader->position;
    /* Release: pairs with the acquire in ring_has_space. */
    atomic_store_explicit(&reader->ring->read_position, reader->position, memory_order_release);
}
