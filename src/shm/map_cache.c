#include "shm/map_cache.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { BACKOFF_AFTER_FAILURE = 1024 };

static bool same_range(const struct map_key *a, const struct map_key *b)
{
    return a->first == b->first && a->length == b->length && a->id == b->id;
}

/* False if all are kept. */
static bool drop_oldest(struct map_cache *cache)
{
    for (size_t place = cache->count; place--;) {
        struct map_entry *oldest = &cache->entries[place];

        if (oldest->refcount)
            continue;
        munmap(oldest->start, oldest->key.length * MAPPING_UNIT);
        memmove(oldest, oldest + 1, (--cache->count - place) * sizeof *oldest);
        return true;
    }
    return false;
}

/* Under `ulimit -v` the next try would fail too, and dropping others would only move the miss. */
static char *map_range(struct map_cache *cache, const struct map_key *key)
{
    if (cache->backoff) {
        cache->backoff--;
        errno = EAGAIN;
        return NULL;
    }
    char *start =
        shared_pages_attach(key->id, key->first * MAPPING_UNIT, key->length * MAPPING_UNIT);

    if (!start)
        cache->backoff = BACKOFF_AFTER_FAILURE;
    return start;
}

static NOINLINE char *bring_to_front(struct map_cache *cache, const struct map_key *key)
{
    struct map_entry wanted = {.key = *key};
    size_t place = 0;

    while (place < cache->count && !same_range(&cache->entries[place].key, key))
        place++;
    if (place < cache->count) {
        wanted = cache->entries[place];
    } else {
        if (cache->count == MAPPINGS_PER_PEER)
            drop_oldest(cache);
        assert(cache->count < MAPPINGS_PER_PEER);
        wanted.start = map_range(cache, key);
        if (!wanted.start)
            return NULL;
        place = cache->count++;
    }
    memmove(&cache->entries[1], &cache->entries[0], place * sizeof wanted);
    cache->entries[0] = wanted;
    return wanted.start;
}

char *map_cache_get(struct map_cache *cache, const struct map_key *key)
{
    if (likely(cache->count && same_range(&cache->entries[0].key, key)))
        return cache->entries[0].start;
    return bring_to_front(cache, key);
}

void map_cache_keep(struct map_cache *cache, const char *start, bool keep)
{
    struct map_entry *entry = cache->entries;

    while (entry->start != start)
        entry++;
    assert(entry < cache->entries + cache->count && (keep || entry->refcount));
    entry->refcount = keep ? entry->refcount + 1 : entry->refcount - 1;
}

void map_cache_clear(struct map_cache *cache)
{
    while (drop_oldest(cache))
        continue;
}
