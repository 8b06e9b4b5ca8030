/* One buffer's registration: shared with its segment, lent by the cache or a GPU's allocation, or
 * its own. */
#pragma once

#include "mem/segment.h"
#include "regcache/regcache.h"

struct memreg {
    struct region *region;   /* NULL if there is none, and the buffer has to be copied */
    struct segment *segment; /* whose region that is, or NULL */
    struct regcache_user cached;
    const struct region_set *borrowed; /* that has it, or NULL */
};

static inline bool memreg_use_segment(struct memreg *reg, struct segment *segment,
                                      struct region *region)
{
    if (likely(reg->region = region))
        segment_hold(reg->segment = segment);
    return region != NULL;
}

/* Whether its regions are for this buffer alone, and end with it. */
static inline bool memreg_owns_regions(const struct memreg *reg)
{
    return !reg->segment && !reg->cached.entry && !reg->borrowed;
}

static inline void memreg_release(struct memreg *reg)
{
    if (reg->segment)
        segment_drop(reg->segment);
    else if (reg->cached.entry)
        regcache_release(&reg->cached);
    else if (reg->region && !reg->borrowed)
        reg->region->iface->transport->deregister_memory(reg->region);
    *reg = (struct memreg){0};
}
