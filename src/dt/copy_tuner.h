/*
 * Chooses the instructions for long copies to and from memory that another core or an adapter uses
 * too. Which are fastest depends on the processor, and on whether the two cores share a cache: if
 * they do not, taking each line back from its last reader costs twice as much as going through
 * memory. That cannot be queried and may change, so all are timed now and then.
 */
#pragma once

#include "dt/iter.h"

enum { COPY_STYLES = COPY_PLAIN }; /* those before it are tried */

/* A new tuner is all zeros. */
struct copy_tuner {
    uint32_t slices;
    uint8_t choice;              /* enum copy_style */
    uint32_t costs[COPY_STYLES]; /* recent ones; 0 if unknown */
};

/* A shorter copy is not timed. The fragments of every transport are longer. */
#define COPY_TUNED_BYTES_MIN (7 * KIB)

/* The unit of all costs: nanoseconds for this many bytes. */
#define COPY_COST_BYTES (16 * KIB)

/* Moves a recent cost towards that of a copy that has just been timed. */
void copy_cost_update(uint32_t *cost, uint64_t nanoseconds, size_t bytes);

/*
 * For a choice between two ways to move whole messages. Counts one, and says whether it is to go
 * the slower way: now and then, but more often at first, when times include page faults.
 */
static inline bool copy_is_trial(uint32_t *messages)
{
    enum { MESSAGES_PER_TRIAL = 128 };
    uint32_t number = ++*messages;

    return number % MESSAGES_PER_TRIAL == 0 || (number > 1 && !(number & (number - 1)));
}

/* Like iter_copy. `may_use_nt` is only for data that another core of this host will read. */
void tuned_copy(struct copy_tuner *tuner, struct iter *to, struct iter *from, size_t bytes,
                bool may_use_nt);

static inline uint32_t tuned_copy_cost(const struct copy_tuner *tuner)
{
    return tuner->costs[tuner->choice];
}
