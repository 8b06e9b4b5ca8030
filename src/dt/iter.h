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

/* Both sides must have `bytes` left. */
void iter_copy(struct iter *to, struct iter *from, size_t bytes);
void iter_pack(void *to, struct iter *from, size_t bytes);
void iter_unpack(struct iter *to, const void *from, size_t bytes);

void iter_skip(struct iter *iter, size_t bytes);

/* Like iter_copy, for lines that another core or an adapter has just used. */
void iter_copy_prefetching(struct iter *to, struct iter *from, size_t bytes);

/* The same by the processor's own instruction for long copies. */
void iter_copy_string(struct iter *to, struct iter *from, size_t bytes);

/* Like iter_copy, for data that this core will not read and that no cache could hold. */
void iter_copy_nt(struct iter *to, struct iter *from, size_t bytes);

/* The rest of the current block. The iterator moves past it. */
char *iter_next_block(struct iter *iter, size_t *bytes);

static inline void layout_pack(void *to, const struct layout *from)
{
    if (likely(layout_is_contiguous(from))) {
        copy_bytes(to, layout_start(from), from->bytes);
    } else {
        struct iter iter = iter_begin(from);

        iter_pack(to, &iter, from->bytes);
    }
}

static inline void layout_unpack(const struct layout *to, const void *from, size_t bytes)
{
    if (likely(layout_is_contiguous(to))) {
        copy_bytes(layout_start(to), from, bytes);
    } else {
        struct iter iter = iter_begin(to);

        iter_unpack(&iter, from, bytes);
    }
}
