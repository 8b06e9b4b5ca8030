/*
 * The pages whose discard may still be to come. The kernel reports a discard beforehand, and
 * nothing says when it is over; pages that were pinned in between would go stale without a further
 * event. When there are too many ranges, it errs towards more pages.
 */
#pragma once

#include "regcache/monitor.h"

void discards_add(struct interval pages);

/* For pages that have been unmapped, or that the program has started a request on. */
void discards_remove(struct interval pages);

/* Shrinks `surroundings` to the part around `buffer` that has none. False if the buffer has any. */
bool discards_avoid(struct interval buffer, struct interval *surroundings);
