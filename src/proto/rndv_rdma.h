/*
 * Makes a message's buffer reachable without a copy. A buffer in a segment shares that segment's
 * registration from its declaration on. One in private memory goes through the registration cache,
 * which has to be asked again at every start, since the pages may have been replaced.
 */
#pragma once

#include "proto/request.h"

/* Once the interfaces are open. */
void exposures_open(void);

/* At the declaration. Cannot fail: what is not exposed is copied. */
void expose(struct message *message);

/* Before the launch of a chain of idle messages, if any of them uses the cache. */
void expose_at_start(struct message *first);

/* The same for one message, with what regcache_validate has said during this start. */
void expose_anew(struct message *message, bool is_valid);

/* The same memory as a region of another rail, or NULL. */
struct region *expose_also_on(struct message *message, struct iface *iface);

/* For bytes of the message that lie in a region of its connection's interface. NULL when out of
 * memory. */
struct transfer *expose_transfer(struct message *message, const struct region *region,
                                 const struct layout *layout);

/* Whether its regions are for this message alone, and end with it. */
static inline bool exposure_owns_regions(const struct exposure *exposure)
{
    return !exposure->segment && !exposure->cached.entry;
}

/* One that has a region, and no stripes. */
void exposure_release(struct exposure *exposure, const struct transport *transport);

/* For one that has a region, or uses the cache. */
void unexpose(struct message *message);
