/*
 * Programs raised on MPI wait for a small send before its receive has started. Such a sender pleads
 * for its offer, and the receiver then *absorbs* it: a receive of the library's own, the absorber,
 * fetches the data into the pool, within the budget.
 */
#pragma once

#include "match/unexpected.h"

/* For an offer that has just been parked. Most never get a plea, so they are indexed only by one.
 */
static inline void absorption_allow(struct parked *offer)
{
    offer->absorption = ABSORPTION_POSSIBLE;
    list_append(&offer->peer->fresh_offers, &offer->in_peer);
}

void absorption_unindex(struct parked *offer);

/* For a frame that leaves its lane. An absorption that has begun goes on. */
static inline void absorption_forbid(struct parked *parked)
{
    if (parked->absorption == ABSORPTION_NONE || parked->absorption >= ABSORPTION_RUNNING)
        return;
    if (unlikely(parked->absorption == ABSORPTION_INDEXED))
        absorption_unindex(parked);
    else
        list_remove(&parked->in_peer);
    parked->absorption = ABSORPTION_NONE;
}

void absorption_on_plea(struct peer *peer, const struct frame *plea);

/* Ends those that have their data, and begins further ones. Returns whether there were any. */
bool absorptions_advance(struct peer *peer);

/* For parked_free. One that is running is freed only when the connections are closed. */
void absorption_release(struct parked *offer);
