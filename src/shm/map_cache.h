/* Our mappings of one peer's segments. */
#pragma once

#include "sys/pages.h"

/* Twice as many as the peer's arena can have, so only staging buffers for GPUs ever give way. */
enum { WINDOWS_PER_PEER = 64 };

/* A range of some shared pages of the peer, in units of WINDOW_UNIT. */
struct window_key {
    int32_t id;
    uint32_t first;
    uint32_t length;
    uint32_t unused;
};

#define WINDOW_UNIT HUGE_PAGE

/*
 * Most recently used first. An entry cannot go stale, since an id is not used again while it is
 * mapped. Nor does it keep memory alive, since the peer discards the pages of what it frees.
 */
struct windows {
    size_t count;
    unsigned pause; /* after a failure: how many more requests for a new one are turned down */
    struct window {
        struct window_key key;
        char *start;
        unsigned keepers;
    } entries[WINDOWS_PER_PEER];
};

/* NULL, with errno set, if the range cannot be mapped now. */
char *windows_open(struct windows *windows, const struct window_key *key);

/* A window that is kept does not give way to others. */
void windows_keep(struct windows *windows, const char *start, bool keep);

void windows_close(struct windows *windows);
