/*
 * A few values of all ranks, reduced through the launcher before any message can be sent. They
 * go up a wide tree, with a fence for each level, so no rank looks at more than a few hundred
 * others. A rank publishes its value only once, when it has merged all that are below it.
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
    size_t trailing_bytes; /* follow the value, and share its first fence */
    unsigned round;        /* in which those can be looked up, also by `merge` */
};

/* Every rank calls it. */
bool boot_reduce(struct boot_reduction *reduction, struct errmsg *err);

/*
 * A rank as a value whose maximum is the lowest rank. It is never 0, which can stand for none and
 * takes no room in a record.
 */
uint32_t boot_rank_mark(void);

static inline void boot_keep_lowest_rank(uint32_t *mark, uint32_t other)
{
    *mark = *mark > other ? *mark : other;
}
