/*
 * A few facts about all ranks, gathered through the launcher before any message can be sent. They
 * go up a wide tree, with a fence for each level, so no rank looks at more than a few hundred
 * others.
 */
#pragma once

#include "base/fault.h"

enum { NO_RANK = INT32_MAX };

/* About one transport. The numbers are the lowest such rank, or NO_RANK. */
struct census {
    int32_t first_with, first_without;
    int32_t first_misspeller;
    int32_t is_connected; /* the transport takes every rank to every other */
};

/*
 * Every rank's value of `round` starts with its own census; this makes `census` that of the job.
 * `reaches` has to be transitive for the answer to be right.
 */
bool census_take(struct census *census, unsigned round,
                 bool (*reaches)(const void *context, int rank), const void *context,
                 struct fault *fault);
