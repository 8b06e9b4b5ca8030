#include "diag/stats.h"

#include "base/clock.h"
#include "base/heap.h"
#include "diag/timeline.h"
#include "job/job.h"
#include "proto/request.h"

#include <inttypes.h>
#include <qmp.h>

static const char *const way_names[WAYS] = {"eager", "fetched", "pushed", "chunked", "absorbed"};

bool ledger_is_on;

static _Thread_local struct {
    const char *call; /* NULL outside a wait */
    uint64_t start, charged_until;
} own_wait;

bool ledger_open(struct errmsg *err)
{
    if (job.settings.timeline[0] && !timeline_open(err))
        return false;
    ledger_is_on = job.settings.statistics || job.settings.timeline[0];
    return true;
}

void ledger_note_start(struct message *message)
{
    message->start_time = clock_now();
    message->accepted_bytes = 0;
}

/* A receive that is pushed to before it has seen the offer never learns the message's length. */
static size_t bytes_moved(const struct message *message, enum way way)
{
    if (message->is_send || (way == WAY_PUSHED && !message->accepted_bytes))
        return message->layout.bytes;
    return way == WAY_CHUNKED ? message->moved : message->accepted_bytes;
}

void ledger_note_finish(const struct message *message, enum way way)
{
    struct peer *peer = message->peer;
    size_t bytes = bytes_moved(message, way);
    uint64_t now = clock_now();

    if (message->is_absorber)
        return;
    if (!peer->account && !(peer->account = heap_allocate(1, sizeof *peer->account)))
        fatal(QMP_NOMEM_ERR, "out of memory for the statistics of rank %d", peer->rank);
    struct entry *entry = &peer->account->entries[message->is_send][way];

    entry->messages++;
    entry->bytes += bytes;
    if (own_wait.call) {
        entry->waited += now - own_wait.charged_until;
        own_wait.charged_until = now;
    }
    timeline_add(&(struct span_of_time){message->start_time, now, way_names[way], bytes, peer->rank,
                                        message->is_send ? SPAN_SEND : SPAN_RECEIVE});
}

void ledger_begin_wait(const char *call)
{
    own_wait.call = call;
    own_wait.start = own_wait.charged_until = clock_now();
}

void ledger_end_wait(void)
{
    if (own_wait.call)
        timeline_add(&(struct span_of_time){own_wait.start, clock_now(), own_wait.call,
                                            .who = timeline_thread(), SPAN_CALL});
    own_wait.call = NULL;
}

static void print_account(const struct peer *peer)
{
    for (size_t i = 0; i < (size_t)2 * WAYS; i++) {
        bool is_send = i < WAYS;
        const struct entry *entry = &peer->account->entries[is_send][i % WAYS];

        if (entry->messages)
            log_detail(0,
                       "statistics: %s rank %d on %s by %s, %s: %" PRIu64 " messages, %" PRIu64
                       " bytes, %.6f s of waiting",
                       is_send ? "to" : "from", peer->rank, peer->host, peer->transport->name,
                       way_names[i % WAYS], entry->messages, entry->bytes,
                       (double)entry->waited / (double)SECOND);
    }
}

void ledger_close(void)
{
    if (!ledger_is_on)
        return;
    ledger_is_on = false;
    for (int rank = 0; job.settings.statistics && rank < job.size; rank++)
        if (peers.by_rank[rank] && peers.by_rank[rank]->account)
            print_account(peers.by_rank[rank]);
    timeline_close();
}
