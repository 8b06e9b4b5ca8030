/*
 * Makes a message's buffer reachable without a copy, when it is declared. Pool memory shares its
 * segment's registration. Other memory is registered for this one message, with only the rights
 * that it needs; there is no cache that could outlive a mapping.
 */
#pragma once

#include "core/message.h"

/* Cannot fail: what is not exposed is copied. */
void expose(struct message *message);

/* The same memory as a region of another rail, or NULL. Unless it is pool memory, the caller owns
 * it. */
struct region *expose_also_on(struct message *message, struct endpoint *endpoint);

/* For bytes of the message that lie in a region of its link's endpoint. NULL when out of memory. */
struct transfer *expose_transfer(struct message *message, const struct region *region,
                                 const struct layout *layout);

/* One that has a region, and no stripes. */
void exposure_release(const struct exposure *exposure, const struct transport *transport);

void unexpose(struct message *message);
