#include "diag/stats.h"

#include "base/clock.h"
#include "base/heap.h"
#include "diag/observer.h"
#include "diag/timeline.h"

#include <inttypes.h>

static const char *const path_names[DATA_PATHS] = {"eager", "fetched", "pushed", "chunked",
                                                   "absorbed"};

/* For each rank, by whether they were sent. Only the pages that are used take memory. */
static struct total {
    uint64_t messages, bytes, waited;
} (*totals)[2][DATA_PATHS];

static _Thread_local struct {
    const char *call; /* NULL outside a wait */
    uint64_t start, charged_until;
} own_wait;

bool stats_are_on;

bool stats_open(struct errmsg *err)
{
    if (!job.settings.statistics && !job.settings.timeline[0])
        return true;
    if (job.settings.timeline[0] && !timeline_open(err))
        return false;
    stats_are_on = (totals = heap_allocate((size_t)job.size, sizeof *totals)) != NULL;
    return stats_are_on || errmsg_set(err, "out of memory for the statistics");
}

void stats_on_start(struct request *request)
{
    notes_of(request)->start_time = clock_now();
    request->length = 0;
}

/* A receive whose early CTS is answered before it has seen the RTS never learns the length. */
static size_t bytes_moved(const struct request *request, enum data_path path)
{
    if (request->is_send || (path == PATH_PUT && !request->length))
        return request->layout.bytes;
    return path == PATH_FRAGMENTS ? request->rndv.offset : request->length;
}

void stats_on_complete(const struct request *request, enum data_path path)
{
    struct total *total = &totals[request->peer->rank][request->is_send][path];
    size_t bytes = bytes_moved(request, path);
    uint64_t now = clock_now();

    total->messages++;
    total->bytes += bytes;
    if (own_wait.call) {
        total->waited += now - own_wait.charged_until;
        own_wait.charged_until = now;
    }
    timeline_add(&(struct trace_span){notes_of(request)->start_time, now, path_names[path], bytes,
                                      request->peer->rank,
                                      request->is_send ? SPAN_SEND : SPAN_RECEIVE});
}

void stats_begin_wait(const char *call)
{
    own_wait.call = call;
    own_wait.start = own_wait.charged_until = clock_now();
}

void stats_end_wait(void)
{
    if (own_wait.call)
        timeline_add(&(struct trace_span){own_wait.start, clock_now(), own_wait.call,
                                          .who = timeline_thread(), SPAN_CALL});
    own_wait.call = NULL;
}

static void print_totals(const struct peer *peer)
{
    for (size_t i = 0; i < (size_t)2 * DATA_PATHS; i++) {
        bool is_send = i < DATA_PATHS;
        const struct total *total = &totals[peer->rank][is_send][i % DATA_PATHS];

        if (total->messages)
            log_detail(0,
                       "statistics: %s rank %d on %s by %s, %s: %" PRIu64 " messages, %" PRIu64
                       " bytes, %.6f s of waiting",
                       is_send ? "to" : "from", peer->rank, peer->host, peer->transport->name,
                       path_names[i % DATA_PATHS], total->messages, total->bytes,
                       (double)total->waited / (double)SECOND);
    }
}

void stats_close(void)
{
    if (!stats_are_on)
        return;
    stats_are_on = false;
    for (int rank = 0; job.settings.statistics && rank < job.size; rank++)
        if (peers.by_rank[rank])
            print_totals(peers.by_rank[rank]);
    free(totals);
    timeline_close();
}
