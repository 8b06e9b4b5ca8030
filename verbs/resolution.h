/*
 * The resolution of the path to a peer, by ARP or by the subnet manager, over as many attempts as
 * QMP_VERBS_PATIENCE allows. It needs nothing of the peer's process, so unlike the wait for an
 * answer it ends in a bounded time.
 */
#pragma once

#include "base/clock.h"
#include "state.h"

/* How long the kernel waits for an ARP answer. */
#define ARP_TIMEOUT SECOND

/* The rank may have been away, so time alone does not show that a path is lost. */
enum { RESOLUTION_ATTEMPTS_MIN = 4 };

static inline bool resolution_is_under_way(const struct verbs_conn *conn)
{
    return conn->resolution.deadline != 0;
}

/* Before each attempt. The first begins the resolution. */
void resolution_attempt(struct verbs_conn *conn);

/* Returns whether a later attempt may still succeed. If not, the cause is in the `err`. */
bool resolution_on_error(struct verbs_conn *conn, int error);

/* The path has been found, or is no longer needed. */
void resolution_end(struct verbs_conn *conn);
