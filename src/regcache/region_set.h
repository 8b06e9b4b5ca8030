/* One range of memory as a region of each interface that has needed it. */
#pragma once

#include "transport.h"

/* An empty set is all zeros. */
struct region_set {
    struct region *regions[IFACES_MAX];
    struct backoff {
        uint16_t length, left; /* in calls that are refused without a try */
    } backoffs[IFACES_MAX];
};

/* NULL if the range is not registered with this interface. */
static inline struct region *region_set_find(const struct region_set *set,
                                             const struct iface *iface)
{
    return set->regions[iface->index];
}

/*
 * For an interface without a region. A registration may fail for a shortage that passes, and may be
 * slow to fail, so it is tried again at growing intervals.
 */
bool region_set_is_due(struct region_set *set, const struct iface *iface);

/* The outcome of a try: a region, or NULL. */
void region_set_note(struct region_set *set, const struct iface *iface, struct region *region);

/* Deregisters all, and returns how many there were. */
size_t region_set_clear(struct region_set *set);
