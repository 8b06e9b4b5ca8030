/* A place in a layout, and copies that move it forward. */
#pragma once

#include "base/bytes.h"
#include "dt/layout.h"

struct cursor {
    const char *base;
    const struct run *run;
    size_t block;  /* which of the run's blocks */
    size_t within; /* bytes of that block that lie behind */
};

static inline struct cursor cursor_at_start(const struct layout *layout)
{
    return (struct cursor){.base = layout->base, .run = layout_runs(layout)};
}

/* Both sides must have `bytes` left. */
void cursor_copy(struct cursor *to, struct cursor *from, size_t bytes);
void cursor_pack(void *to, struct cursor *from, size_t bytes);
void cursor_unpack(struct cursor *to, const void *from, size_t bytes);

void cursor_skip(struct cursor *cursor, size_t bytes);

/* Like cursor_copy, for lines that another core or an adapter has just used. */
void cursor_prefetch(struct cursor *to, struct cursor *from, size_t bytes);

/* The same by the processor's own instruction for long copies. */
void cursor_string_copy(struct cursor *to, struct cursor *from, size_t bytes);

/* Like cursor_copy, for data that this core will not read and that no cache could hold. */
void cursor_stream(struct cursor *to, struct cursor *from, size_t bytes);

/* The rest of the current block. The cursor moves past it. */
char *cursor_next_block(struct cursor *cursor, size_t *bytes);

static inline void layout_pack(void *to, const struct layout *from)
{
    if (likely(layout_is_contiguous(from))) {
        copy_bytes(to, layout_start(from), from->bytes);
    } else {
        struct cursor cursor = cursor_at_start(from);

        cursor_pack(to, &cursor, from->bytes);
    }
}

static inline void layout_unpack(const struct layout *to, const void *from, size_t bytes)
{
    if (likely(layout_is_contiguous(to))) {
        copy_bytes(layout_start(to), from, bytes);
    } else {
        struct cursor cursor = cursor_at_start(to);

        cursor_unpack(&cursor, from, bytes);
    }
}
