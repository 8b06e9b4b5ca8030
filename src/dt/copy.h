/* The inner loops of every copy. */
#pragma once

#include "base/compiler.h"

/* `count` blocks of `bytes` each, evenly spaced on both sides. */
struct strided_copy {
    char *to;
    ptrdiff_t to_spacing;
    const char *from;
    ptrdiff_t from_spacing;
    size_t bytes;
    size_t count;
};

void copy_blocks(const struct strided_copy *copy);

/* For packets, whose lines another core or an adapter has just used. */
void copy_blocks_prefetching(const struct strided_copy *copy);

/* Uses `rep movsb`, with which some processors write whole lines without fetching them. */
void copy_blocks_string(const struct strided_copy *copy);

/* Uses non-temporal stores where there are any. Ordered before later stores, like any copy. */
void copy_blocks_nt(const struct strided_copy *copy);
