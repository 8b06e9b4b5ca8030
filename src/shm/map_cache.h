/* A cache of our mappings of one peer's segments. */
#pragma once

#include "sys/pages.h"

/* Twice as many as the peer's arena can have, so only staging buffers for GPUs are evicted. */
enum { MAPPINGS_PER_PEER = 64 };

/* A range of some shared pages of the peer, in units of MAPPING_UNIT. */
struct map_key {
    int32_t id;
    uint32_t first;
    uint32_t length;
    uint32_t unused;
};

#define MAPPING_UNIT HUGE_PAGE

/*
 * Most recently used first. An entry cannot go stale, since an id is not used again while it is
 * mapped. Nor does it keep memory alive, since the peer discards the pages of what it frees.
 */
struct map_cache {
    size_t count;
    unsigned backoff; /* after a failure: how many more misses fail without a try */
    struct map_entry {
        struct map_key key;
        char *start;
        unsigned refcount;
    } entries[MAPPINGS_PER_PEER];
};

/* NULL, with errno set, if the range cannot be mapped now. */
char *map_cache_get(struct map_cache *cache, const struct map_key *key);

/* A mapping that is kept is not evicted. */
void map_cache_keep(struct map_cache *cache, const char *start, bool keep);

void map_cache_clear(struct map_cache *cache);
