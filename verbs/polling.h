/* The completion queue: turns completions into events, and keeps the receive queue full. */
#pragma once

#include "state.h"

int polling_poll(struct iface *iface, struct event events[EVENTS_PER_POLL]);

/* Posts the consumed receive slots. */
bool polling_refill(struct verbs *verbs);

/* For a progress thread that sleeps. The channel must be opened before the queues. */
bool polling_open_channel(struct verbs *verbs);
void polling_arm(struct iface *iface);
bool polling_is_quiet(struct iface *iface);
