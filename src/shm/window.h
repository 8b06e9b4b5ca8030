/* Our mappings of one peer's pool segments. */
#pragma once

#include "base/fault.h"

enum { WINDOWS_PER_PEER = 32 };

/* A range of one of the peer's memory files, in units of WINDOW_UNIT. */
struct window_key {
    uint32_t file;
    uint32_t first;
    uint32_t length;
    uint32_t unused;
};

#define WINDOW_UNIT (2 * MIB)

/*
 * Most recently used first. An entry cannot go stale: it shows whatever the peer keeps in that
 * range now. Nor does it keep memory alive, since the peer discards the pages of what it frees.
 */
struct windows {
    size_t count;
    struct window {
        struct window_key key;
        char *start;
        unsigned keepers;
    } entries[WINDOWS_PER_PEER];
};

/* NULL, with errno set, if the range cannot be mapped. */
char *windows_open(struct windows *windows, int pid, const struct window_key *key);

/* A window that is kept does not give way to others. */
void windows_keep(struct windows *windows, const char *start, bool keep);

void windows_close(struct windows *windows);
