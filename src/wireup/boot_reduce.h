/*
 * A few facts about all ranks, gathered through the launcher before any message can be sent. They
 * go up a wide tree, with a fence for each level, so no rank looks at more than a few hundred
 * others.
 */
#pragma once

#include "base/errmsg.h"

enum { CENSUS_BYTES_MAX = 256 };

struct census {
    void *facts; /* this rank's, and afterwards the job's */
    size_t bytes;
    /* Adds the facts of some higher ranks, the lowest of which is `rank`. */
    void (*merge)(const struct census *census, const void *facts, int rank);
    void *context;
};

/* Every rank calls it. The value that each has published in `round` starts with its facts. */
bool census_take(const struct census *census, unsigned round, struct fault *fault);
