/* QMP_EARLY_BUDGET: the memory for unexpected messages, beyond what eager credits cover. */
#pragma once

#include "peer/peer.h"

/* What "auto" lets a rank's peers have together, on a host with this much memory. */
size_t budget_for_host(size_t host_bytes, size_t ranks_on_host);

/* After the settings are loaded. */
void budget_open(void);

/* For a message of this length, with its bookkeeping. False if it does not fit. */
bool budget_take(struct peer *peer, size_t bytes);
void budget_give(struct peer *peer, size_t bytes);

/* A send of this peer cannot complete until there is room. Called on every pass while it is so. */
void budget_note_blocked(const struct peer *peer);

/* From the watchdog of a waiting rank. Warns, once, of a sender that stays blocked. */
void budget_tick(uint64_t waited);
