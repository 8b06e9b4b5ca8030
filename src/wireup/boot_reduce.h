/*
 * A few values of all ranks, reduced through the launcher before any message can be sent. They
 * go up a wide tree, with a fence for each level, so no rank looks at more than a few hundred
 * others.
 */
#pragma once

#include "base/errmsg.h"

enum { BOOT_REDUCE_BYTES_MAX = 256 };

struct boot_reduction {
    void *value; /* this rank's, and afterwards the job's */
    size_t bytes;
    /* Adds the value of some higher ranks, the lowest of which is `rank`. */
    void (*merge)(const struct boot_reduction *reduction, const void *value, int rank);
    void *context;
};

/* Every rank calls it. What each has published in `round` starts with its own. */
bool boot_reduce(const struct boot_reduction *reduction, unsigned round, struct errmsg *err);
