/* Error messages for failures of verbs. Each function sets the interface's `err` and is false. */
#pragma once

#include "state.h"

COLD bool diagnose_call(struct verbs *verbs, const char *attempt, int error);
COLD bool diagnose_registration(struct verbs *verbs, size_t bytes, int error);

/* The kernel has not resolved the peer's address for QMP_VERBS_PATIENCE. */
COLD bool diagnose_path(struct verbs *verbs, int error);

/* The packet slots, at their fewest, could not be registered. */
COLD bool diagnose_lock_shortage(struct verbs *verbs, size_t buffer_bytes);

/* `conn` may be NULL. */
COLD bool diagnose_completion(struct verbs *verbs, const struct verbs_conn *conn,
                              const struct ibv_wc *completion);

/* Warns, once, that a connection's requests go unanswered. It may yet come up. */
COLD void diagnose_silence(struct verbs_conn *conn);

/* These set the interface's warning if it cannot run at full speed. */
void diagnose_fork(struct verbs *verbs);
void diagnose_lock_limit(struct verbs *verbs);
