/*
 * Keeps new descriptors off the numbers 0, 1 and 2. A program may close a standard stream and go on
 * printing to it, and that text would land in whatever had taken its number.
 */
#pragma once

#include <sys/types.h>

/*
 * Fills the numbers of closed standard streams with placeholders, on which reads and writes fail as
 * before. This also covers what other libraries open for us. Returns a bit for each number.
 */
unsigned standard_streams_hold(void);

/* The program may count on getting such a number from its own next `open`. Keeps errno. */
void standard_streams_release(unsigned held);

/* Like open, for a descriptor above 2 that is closed on exec. */
int descriptor_open(const char *path, int flags, mode_t mode);
