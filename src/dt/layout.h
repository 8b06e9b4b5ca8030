/* Where a message's bytes are in memory: a sequence of vectors of equally spaced, equal blocks. */
#pragma once

#include "base/compiler.h"

/* Never empty. Vectors travel in rendezvous headers as they are. */
struct vector {
    ptrdiff_t offset;
    size_t block;
    size_t count;
    ptrdiff_t stride;
};

/* Shared between a msgmem and its requests, which may be freed in any order. */
struct vector_table {
    size_t users;
    size_t count;
    struct vector vectors[];
};

struct layout {
    char *base;
    size_t bytes;
    struct vector vector; /* the only vector, or zeros */
    struct vector_table *table;
};

/* From the lowest byte to just past the highest, relative to the base. */
struct extent {
    ptrdiff_t low, high;
};

/* In place: a copy of a new layout reads it with wider loads than it was stored with, and stalls.
 */
static inline void layout_init_contiguous(struct layout *layout, const void *base, size_t bytes)
{
    *layout = (struct layout){.base = (char *)base, .bytes = bytes, .vector = {0, bytes, 1, 0}};
}

static inline struct layout layout_contiguous(const void *base, size_t bytes)
{
    struct layout layout;

    layout_init_contiguous(&layout, base, bytes);
    return layout;
}

static inline bool layout_is_contiguous(const struct layout *layout)
{
    return layout->vector.block == layout->bytes;
}

/* By way of integers, since the vectors of one layout may lie in unrelated objects. */
static inline char *address_at(const char *base, ptrdiff_t offset)
{
    return (char *)((uintptr_t)base + (uintptr_t)offset);
}

/* The first byte of a contiguous layout. */
static inline char *layout_start(const struct layout *layout)
{
    return address_at(layout->base, layout->vector.offset);
}

static inline const struct vector *layout_vectors(const struct layout *layout)
{
    return layout->table ? layout->table->vectors : &layout->vector;
}

static inline size_t layout_vector_count(const struct layout *layout)
{
    return layout->table ? layout->table->count : layout->bytes > 0;
}

static inline struct layout layout_share(const struct layout *layout)
{
    if (unlikely(layout->table))
        layout->table->users++;
    return *layout;
}

void vector_table_drop(struct vector_table *table);

static inline void layout_release(struct layout *layout)
{
    if (unlikely(layout->table))
        vector_table_drop(layout->table);
}

/* Totals of any vectors, also a peer's. False if one is empty, or the sums overflow. */
bool vectors_measure(const struct vector *vectors, size_t count, size_t *bytes,
                     struct extent *extent);

static inline struct extent layout_extent(const struct layout *layout)
{
    struct extent extent = {layout->vector.offset,
                            layout->vector.offset + (ptrdiff_t)layout->bytes};
    size_t bytes;

    if (!layout_is_contiguous(layout))
        vectors_measure(layout_vectors(layout), layout_vector_count(layout), &bytes, &extent);
    return extent;
}

size_t layout_block_count(const struct layout *layout);

enum layout_result { LAYOUT_BUILT, LAYOUT_OVERFLOWS, LAYOUT_OUT_OF_MEMORY };

/*
 * Compiles the `count` vectors that `vector_at` yields, which may be empty, into as few as
 * possible: blocks that touch are joined, and regular ones become one strided vector.
 */
enum layout_result layout_build(struct layout *layout, const void *base, size_t count,
                                struct vector (*vector_at)(const void *source, size_t index),
                                const void *source);
