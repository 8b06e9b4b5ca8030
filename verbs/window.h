/*
 * Which connections have the full window of credits. A neighbour gets one if slots can be found.
 * Else it takes that of a peer which has fallen silent, such as a partner in earlier file I/O. A
 * few spare ones go to the first other peers that send more than they receive.
 */
#pragma once

#include "state.h"

/* At the end of each generation. */
void window_close(struct verbs_conn *conn);

void window_promote(struct conn *base);

/* The peer has used more than half of its credits since our last packet. */
void window_on_stream(struct verbs_conn *conn);

/* For a control word with credits in CONTROL_RECALL, or with CONTROL_YIELD. */
void window_on_control(struct verbs_conn *conn, uint32_t control);

void windows_rebalance(struct verbs *verbs, uint64_t now);
