/* The inner loops of every copy. */
#pragma once

#include "base/compiler.h"

/* `count` pieces of `bytes` each, evenly spaced on both sides. */
struct pieces {
    char *to;
    ptrdiff_t to_spacing;
    const char *from;
    ptrdiff_t from_spacing;
    size_t bytes;
    size_t count;
};

void copy_pieces(const struct pieces *pieces);

/* For packets, whose lines another core or an adapter has just used. */
void prefetch_pieces(const struct pieces *pieces);

/* Some processors then write whole lines without first fetching them. */
void string_copy_pieces(const struct pieces *pieces);

/* Writes past the caches where the processor can. Ordered before later stores, like any copy. */
void stream_pieces(const struct pieces *pieces);
