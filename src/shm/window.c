#include "shm/window.h"

#include "base/memory_file.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool same_range(const struct window_key *a, const struct window_key *b)
{
    return a->first == b->first && a->length == b->length && a->file == b->file;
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

static char *map_range(struct windows *windows, int pid, const struct window_key *key)
{
    int file = memory_file_open(pid, (int)key->file);
    struct stat status;
    char *start;

    if (file < 0)
        return NULL;
    /* Past the end of the file, an access would raise SIGBUS. */
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
        ((uint64_t)key->first + key->length) * WINDOW_UNIT > (uint64_t)status.st_size) {
        close(file);
        errno = EINVAL;
        return NULL;
    }
    /* Under `ulimit -v`, the other windows may be what stands in the way. */
    while (!(start = memory_file_map(file, key->first * WINDOW_UNIT, key->length * WINDOW_UNIT)) &&
           drop_oldest(windows))
        continue;
    int cause = errno;

    close(file);
    errno = cause;
    return start;
}

static NOINLINE char *bring_to_front(struct windows *windows, int pid, const struct window_key *key)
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
        wanted.start = map_range(windows, pid, key);
        if (!wanted.start)
            return NULL;
        place = windows->count++;
    }
    memmove(&windows->entries[1], &windows->entries[0], place * sizeof wanted);
    windows->entries[0] = wanted;
    return wanted.start;
}

char *windows_open(struct windows *windows, int pid, const struct window_key *key)
{
    if (likely(windows->count && same_range(&windows->entries[0].key, key)))
        return windows->entries[0].start;
    return bring_to_front(windows, pid, key);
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
