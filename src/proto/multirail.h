/*
 * A large message to a peer with several rails is cut into one stripe for each. Whoever moves the
 * data does the cutting, and needs a key for every rail. Stripes land in any order, so the notice
 * of each says how many there are.
 */
#pragma once

#include "proto/rndv_hdr.h"

struct stripes {
    size_t bytes_each; /* but the last */
    struct region *regions[RAILS_MAX];
    struct transfer *transfers[RAILS_MAX];
};

/* After the message is exposed on the first rail. If another rail will not have it, nothing
 * happens. */
void stripes_prepare(struct message *message);
void stripes_release(struct message *message);

/* Puts or gets the first `bytes` of the message. */
void stripes_launch(struct message *message, const struct announcement *far_side, size_t bytes);

static inline bool stripes_apply(const struct message *message, const struct announcement *far_side)
{
    return unlikely(message->exposure.stripes) && far_side->key_count == message->peer->rail_count;
}
