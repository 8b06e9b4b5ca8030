#include "resolution.h"

#include "base/log.h"
#include "diagnosis.h"

#include <errno.h>
#include <string.h>

void resolution_attempt(struct verbs_conn *conn)
{
    uint64_t patience = (uint64_t)conn->verbs->settings->connect_timeout * SECOND;

    conn->resolution.attempt_time = clock_now();
    if (!resolution_is_under_way(conn))
        conn->resolution.deadline = conn->resolution.attempt_time + patience;
}

/* An error that has waited for the rank's return says nothing about the path as it is now. */
static bool was_last_attempt(const struct verbs_conn *conn)
{
    uint64_t end = min_size(clock_now(), conn->resolution.attempt_time + ARP_TIMEOUT);

    return conn->resolution.errors >= RESOLUTION_ATTEMPTS_MIN && end >= conn->resolution.deadline;
}

bool resolution_on_error(struct verbs_conn *conn, int error)
{
    struct verbs *verbs = conn->verbs;

    assert(resolution_is_under_way(conn));
    verbs->base.err_rank = conn->base.rank;
    if (error != ETIMEDOUT && error != EHOSTUNREACH && error != ENETUNREACH)
        return diagnose_call(verbs, "find a path to the peer", error);
    if (!conn->resolution.errors++)
        log_detail(1, "%s has not found a path to rank %d yet: %s", verbs->base.device,
                   conn->base.rank, strerror(error));
    return !was_last_attempt(conn) || diagnose_path(verbs, error);
}

void resolution_end(struct verbs_conn *conn)
{
    conn->resolution.deadline = conn->resolution.errors = 0;
}
