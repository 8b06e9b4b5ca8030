/*
 * How the ranks tell rank 0 what they have found: through the launcher, since it may be the network
 * that does not work. If the launcher fails, these end the job.
 */
#pragma once

#include "rte/backend.h"

enum { GATHER_BYTES_MAX = RTE_VALUE_BYTES * 3 / 4 };

/* Between two stages of messages. */
void gather_fence(void);

/* Every rank calls it, if only with 0 bytes. Returns the round in which to look it up. */
unsigned gather_publish(const void *value, size_t bytes);
void gather_look_up(unsigned round, int rank, void *value, size_t room);

/*
 * Every rank calls it, and rank 0 ends up with the values of all merged into its own, in the order
 * of the ranks. Each looks up 63 others for each level of a tree that it is on. Values are
 * compressed, so one may have room for much that rarely happens.
 */
void gather_merged(void *value, size_t bytes, void (*merge)(void *value, const void *other));

/* Every rank calls it, and gets rank 0's. */
bool gather_share_verdict(bool is_sound);
