#include "shm/map_cache.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { PAUSE_AFTER_FAILURE = 1024 };

static bool same_range(const struct window_key *a, const struct window_key *b)
{
    return a->first == b->first && a->length == b->length && a->id == b->id;
}

/* False if all are kept. */
static bool drop_oldest(struct windows *windows)
{
    for (size_t place = windows->count; place--;) {
        struct window *oldest = &windows->entries[place];

        if (oldest->keepers)
            continue;
        munmap(oldest->start, oldest->key.length * WINDOW_UNIT);
        memmove(oldest, oldest + 1, (--windows->count - place) * sizeof *oldest);
        return true;
    }
    return false;
}

/* Under `ulimit -v` the next try would fail too, and dropping others would only move the miss. */
static char *map_range(struct windows *windows, const struct window_key *key)
{
    if (windows->pause) {
        windows->pause--;
        errno = EAGAIN;
        return NULL;
    }
    char *start = shared_pages_attach(key->id, key->first * WINDOW_UNIT, key->length * WINDOW_UNIT);

    if (!start)
        windows->pause = PAUSE_AFTER_FAILURE;
    return start;
}

static NOINLINE char *bring_to_front(struct windows *windows, const struct window_key *key)
{
    struct window wanted = {.key = *key};
    size_t place = 0;

    while (place < windows->count && !same_range(&windows->entries[place].key, key))
        place++;
    if (place < windows->count) {
        wanted = windows->entries[place];
    } else {
        if (windows->count == WINDOWS_PER_PEER)
            drop_oldest(windows);
        wanted.start = map_range(windows, key);
        if (!wanted.start)
            return NULL;
        place = windows->count++;
    }
    memmove(&windows->entries[1], &windows->entries[0], place * sizeof wanted);
    windows->entries[0] = wanted;
    return wanted.start;
}

char *windows_open(struct windows *windows, const struct window_key *key)
{
    if (likely(windows->count && same_range(&windows->entries[0].key, key)))
        return windows->entries[0].start;
    return bring_to_front(windows, key);
}

void windows_keep(struct windows *windows, const char *start, bool keep)
{
    struct window *window = windows->entries;

    while (window->start != start)
        window++;
    window->keepers = keep ? window->keepers + 1 : window->keepers - 1;
}

void windows_close(struct windows *windows)
{
    while (drop_oldest(windows))
        continue;
}
