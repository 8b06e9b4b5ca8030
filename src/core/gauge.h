/*
 * Whether chunks for a peer on this host had better go past the caches. If the two cores share a
 * cache they had not. If they do not, taking each line of the ring back from the reader costs twice
 * as much as going through memory. Nothing tells which it is, and the scheduler may change it, so
 * both ways are timed now and then.
 */
#pragma once

#include "core/cursor.h"

struct gauge {
    uint32_t chunks;
    uint32_t nanoseconds[2]; /* recent, for a chunk: plain and streamed */
};

/* Like cursor_pack, for chunks of one length. */
void gauge_pack(struct gauge *gauge, void *to, struct cursor *from, size_t bytes);
