/* The completion queue: turns completions into core's events, and keeps the receive queue full. */
#pragma once

#include "state.h"

int polling_poll(struct iface *iface, struct event events[EVENTS_PER_POLL]);

/* Posts the spent receive slots. Only then may their credits go back. */
bool polling_refill(struct verbs *verbs);

/* For a worker that sleeps. The channel comes before the queues. */
bool polling_open_channel(struct verbs *verbs);
void polling_arm(struct iface *iface);
bool polling_is_quiet(struct iface *iface);
