/* Packets and immediate data, as active messages. */
#pragma once

#include "state.h"

ucs_status_t packets_listen(struct ucx *ucx);

void *packets_reserve(struct conn *base, size_t bytes, size_t *room);
void packets_commit(struct conn *base, size_t bytes);

/* Frees what the last poll has delivered. */
void packets_release(struct ucx *ucx);

/* Adds events to the `count` that there are, and returns the new count. */
int packets_deliver(struct ucx *ucx, struct event events[EVENTS_PER_POLL], int count);
