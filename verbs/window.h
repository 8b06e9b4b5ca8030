/*
 * Which connections have the full window of credits. A neighbour gets one if slots can be found.
 * Else it takes that of a neighbour which has fallen silent, such as a partner in earlier file I/O.
 */
#pragma once

#include "state.h"

void window_promote(struct conn *base);

/* For a control word with credits in CONTROL_RECALL, or with CONTROL_YIELD. */
void window_on_control(struct verbs_conn *conn, uint32_t control);

void windows_rebalance(struct verbs *verbs, uint64_t now);
