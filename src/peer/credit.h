/*
 * Eager credits bound what a sender can pile up in a receiver's unexpected queues. A credit is a
 * byte. A sender without enough of them uses the rendezvous.
 */
#pragma once

#include "peer/peer.h"

#define EAGER_CREDITS (8 * MIB)
#define CREDITS_PER_RETURN (EAGER_CREDITS / 4)

/* With the receiver's bookkeeping. */
static inline size_t credits_for(size_t bytes)
{
    return bytes + 256;
}

static inline bool credits_suffice(const struct peer *peer, size_t bytes)
{
    return likely((ptrdiff_t)credits_for(bytes) <= peer->credits);
}

static inline void credits_spend(struct peer *peer, size_t bytes)
{
    peer->credits -= (ptrdiff_t)credits_for(bytes);
}

/* An eager message of this peer takes no room here any more. */
static inline void credits_return(struct peer *peer, size_t bytes)
{
    if (unlikely((peer->owed_credits += credits_for(bytes)) >= CREDITS_PER_RETURN))
        hook_wake(&peer->queues[PEER_CREDITS]);
}

void credits_init(struct peer *peer);
void credits_on_frame(struct peer *peer, const struct frame *frame);
