#include "regcache/region_set.h"

enum { BACKOFF_MAX = 1024 };

bool region_set_is_due(struct region_set *set, const struct iface *iface)
{
    struct backoff *backoff = &set->backoffs[iface->index];

    if (!backoff->left)
        return true;
    backoff->left--;
    return false;
}

void region_set_note(struct region_set *set, const struct iface *iface, struct region *region)
{
    struct backoff *backoff = &set->backoffs[iface->index];

    set->regions[iface->index] = region;
    backoff->left = region ? 0 : backoff->length;
    backoff->length = region ? 0 : (uint16_t)min_size(2U * backoff->length + 1, BACKOFF_MAX);
}

size_t region_set_clear(struct region_set *set)
{
    size_t count = 0;

    for (size_t i = 0; i < IFACES_MAX; i++) {
        struct region *region = set->regions[i];

        if (region)
            region->iface->transport->deregister_memory(region);
        count += region != NULL;
        set->regions[i] = NULL;
    }
    return count;
}
