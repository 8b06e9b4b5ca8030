/* A position in a layout, and copies that advance it. */
#pragma once

#include "base/bytes.h"
#include "dt/layout.h"

struct iter {
    const char *base;
    const struct vector *vector;
    size_t block;  /* which of the vector's blocks */
    size_t within; /* the offset in that block */
};

static inline struct iter iter_begin(const struct layout *layout)
{
    return (struct iter){.base = layout->base, .vector = layout_vectors(layout)};
}

enum copy_style {
    COPY_PREFETCHING, /* for lines that another core or an adapter has just used */
    COPY_STRING, /* `rep movsb`, with which some processors write lines without fetching them */
    COPY_NT,     /* non-temporal stores, yet ordered before later stores like any copy */
    COPY_PLAIN,
};

/* `count` blocks of `bytes` each, evenly spaced on both sides. */
struct strided_copy {
    char *to;
    ptrdiff_t to_spacing;
    const char *from;
    ptrdiff_t from_spacing;
    size_t bytes;
    size_t count;
};

/* The inner loop of every copy. Short blocks, and styles that the processor lacks, go plainly. */
void copy_blocks(const struct strided_copy *copy, enum copy_style style);

/* Both sides must have `bytes` left. */
void iter_copy(struct iter *to, struct iter *from, size_t bytes, enum copy_style style);
void iter_skip(struct iter *iter, size_t bytes);

/* The address of an iterator over plain bytes, for the enclosing block. */
#define ITER_OVER(start, bytes) \
    (&(struct iter){(const char *)(start), &(struct vector){0, (bytes), 1, 0}})

static inline size_t iter_left_in_block(const struct iter *iter)
{
    assert(iter->within < iter->vector->block);
    return iter->vector->block - iter->within;
}

/* So many bytes of the current block. The iterator moves past them. */
char *iter_take(struct iter *iter, size_t bytes);

/* The same for the rest of that block. */
static inline char *iter_next_block(struct iter *iter, size_t *bytes)
{
    return iter_take(iter, *bytes = iter_left_in_block(iter));
}

static inline void layout_pack(void *to, const struct layout *from)
{
    if (likely(layout_is_contiguous(from))) {
        copy_bytes(to, layout_start(from), from->bytes);
    } else {
        struct iter iter = iter_begin(from);

        iter_copy(ITER_OVER(to, from->bytes), &iter, from->bytes, COPY_PREFETCHING);
    }
}

static inline void layout_unpack(const struct layout *to, const void *from, size_t bytes)
{
    if (likely(layout_is_contiguous(to))) {
        copy_bytes(layout_start(to), from, bytes);
    } else {
        struct iter iter = iter_begin(to);

        iter_copy(&iter, ITER_OVER(from, bytes), bytes, COPY_PREFETCHING);
    }
}
