#include "match/budget.h"

#include "base/clock.h"
#include "job/job.h"
#include "rte/rte.h"

#include <stdlib.h>
#include <unistd.h>

/* With "auto", each peer is sure of this much, whatever the others have taken. */
#define SURE_BYTES (16 * MIB)

/* A million messages of 256 MiB in all fit this, with their bookkeeping. */
#define SHARED_BYTES_MIN (1024 * MIB)

#define BOOKKEEPING_BYTES 512

/* A wait that has passed must not use up the warning, nor one in every iteration fill the log. */
#define WAIT_BEFORE_WARNING (2 * SECOND)
#define WAIT_BEFORE_LATER_WARNINGS (8 * SECOND)

static struct {
    size_t peer_limit, shared_limit; /* a message has to fit only one of them */
    size_t used;
    const struct peer *blocked; /* since the last tick */
    uint64_t blocked_time;
    bool has_warned;
} budget;

size_t budget_for_host(size_t host_bytes, size_t ranks_on_host)
{
    size_t share = host_bytes / ranks_on_host;

    return max_size(share / 4, min_size(SHARED_BYTES_MIN, min_size(share, host_bytes / 2)));
}

void budget_open(void)
{
    size_t ranks_on_host;

    budget.peer_limit = (size_t)job.settings.early_budget;
    if (job.settings.early_budget != SETTING_AUTO)
        return;
    free(rte_nearby_ranks(&ranks_on_host));
    budget.peer_limit = SURE_BYTES;
    budget.shared_limit =
        budget_for_host((size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize(), ranks_on_host);
}

bool budget_take(struct peer *peer, size_t bytes)
{
    size_t charge = bytes + BOOKKEEPING_BYTES;

    if (peer->budget_bytes + charge > budget.peer_limit &&
        budget.used + charge > budget.shared_limit)
        return false;
    peer->budget_bytes += charge;
    budget.used += charge;
    return true;
}

void budget_give(struct peer *peer, size_t bytes)
{
    peer->budget_bytes -= bytes + BOOKKEEPING_BYTES;
    budget.used -= bytes + BOOKKEEPING_BYTES;
    budget.blocked_time = 0;
}

void budget_note_blocked(const struct peer *peer)
{
    budget.blocked = peer;
}

/* Only a warning: this rank may be waiting for a third, and start the receives afterwards. */
void budget_tick(uint64_t waited)
{
    const struct peer *peer = budget.blocked;
    uint64_t before = budget.blocked_time;
    uint64_t limit = budget.has_warned ? WAIT_BEFORE_LATER_WARNINGS : WAIT_BEFORE_WARNING;

    budget.blocked = NULL;
    budget.blocked_time = peer ? before + waited : 0;
    if (!peer || before >= limit || budget.blocked_time < limit)
        return;
    budget.has_warned = true;
    budget.blocked_time = WAIT_BEFORE_LATER_WARNINGS; /* so that this wait gets no second one */
    log_warning("rank %d on %s waits for a send that this rank has no room for: its messages "
                "without a receive take %zu KiB here, which is all that QMP_EARLY_BUDGET allows. "
                "Unless this rank goes on to start their receives, the job is stuck; start them "
                "earlier, or raise QMP_EARLY_BUDGET",
                peer->rank, peer->host, peer->budget_bytes / KIB);
}
