/*
 * What wire-up publishes through the launcher, in compressed form: many launchers copy every value
 * to every host.
 *
 * Records are plain structures, which are mostly zeros and arrays of similar items. So each byte is
 * predicted to repeat the one a stride before it, or to be 0 if there is none, and only the others
 * are stored. The first byte is the stride. Then come tokens, each with the lengths of a run of
 * predicted bytes and of the run of literal bytes that follows the token.
 */
#pragma once

#include "base/errmsg.h"

#define RECORD_PACKED_BYTES_MAX(bytes) ((bytes) + (bytes) / 4 + 4)

/* Returns the length. */
size_t record_pack(uint8_t *packed, const void *record, size_t bytes);

/* Fills all of `room`, whatever the input. Zeros may follow the packed form. */
void record_unpack(void *record, size_t room, const uint8_t *packed, size_t packed_bytes);

/* Like rte_publish and rte_lookup. Padding should be zeroed. */
bool record_publish(const void *record, size_t bytes, unsigned *round, struct errmsg *err);
bool record_lookup(unsigned round, int rank, void *record, size_t room, struct errmsg *err);
