/*
 * Which connections are open. A rank has at most `conns_max` of them on a port. Further ones wait,
 * while those that were used least recently are closed for them.
 */
#pragma once

#include "state.h"

struct conn *conn_cache_connect(struct iface *iface, int rank, const void *address);

/* The peer's `request` has just come. It is answered now, or when there is room. */
bool conn_cache_on_request(struct verbs_conn *conn);

bool conn_cache_tick(struct verbs *verbs, uint64_t now);
