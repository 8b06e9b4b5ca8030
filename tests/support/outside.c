#include "outside.h"

#include <unistd.h>

/* Looking at a buffer in flight is a race, and the very point here. */
__attribute__((no_sanitize("thread"), noinline)) static bool
looks_like(const volatile void *memory, const void *expected, size_t bytes)
{
    while (bytes--)
        if (((const volatile char *)memory)[bytes] != ((const char *)expected)[bytes])
            return false;
    return true;
}

bool comes_to_look_like(const void *memory, const void *expected, size_t bytes, int milliseconds)
{
    while (!looks_like(memory, expected, bytes) && milliseconds--)
        usleep(1000);
    return milliseconds >= 0;
}

void meet_outside(void)
{
    static int meetings;
    char path[96];

    meetings++;
    for (int other = 0; other < ranks; other++) {
        snprintf(path, sizeof path, "/dev/shm/qmp-test-%d-%d-%d-%d", (int)getppid(), meetings, rank,
                 other);
        CHECK(symlink("here", path) == 0);
    }
    for (int other = 0; other < ranks; other++) {
        snprintf(path, sizeof path, "/dev/shm/qmp-test-%d-%d-%d-%d", (int)getppid(), meetings,
                 other, rank);
        while (unlink(path) != 0)
            usleep(1000);
    }
}
