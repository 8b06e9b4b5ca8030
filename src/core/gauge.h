/*
 * Whether long data for a peer on this host had better go past the caches. If the two cores share a
 * cache it had not. If they do not, taking each line back from its last reader costs twice as much
 * as going through memory. Nothing tells which it is, and the scheduler may change it, so both ways
 * are timed now and then.
 */
#pragma once

#include "core/cursor.h"

struct gauge {
    uint32_t slices;
    uint32_t nanoseconds[2]; /* recent, for a slice: plain and streamed */
};

/* Like cursor_copy. */
void gauge_copy(struct gauge *gauge, struct cursor *to, struct cursor *from, size_t bytes);
