#include "diag/format.h"

#include "accel/gpu_request.h"

void format_match_queue(struct match_queue *queue, struct errmsg *text)
{
    static const char *const kinds[MATCH_KINDS] = {"plus", "minus", "plain", "collective"};

    errmsg_append(text, "the %s match queue of ", kinds[queue->id % MATCH_KINDS]);
    comm_describe(match_queue_owner(queue)->comm, text);
}

void format_request(const struct request *request, struct errmsg *text)
{
    const struct peer *peer = request->peer;
    enum match_kind kind = (enum match_kind)(request->queue->id % MATCH_KINDS);

    errmsg_append(text, "%s of %zu bytes %s rank %d on %s by %s, ",
                  request->is_send ? "send" : "receive", request->layout.bytes,
                  request->is_send ? "to" : "from", peer->rank, peer->host, peer->transport->name);
    if (kind <= MATCH_MINUS && request->axis != AXIS_UNKNOWN)
        errmsg_append(text, "axis %d, direction %+d, ", request->axis,
                      (kind == MATCH_PLUS) == request->is_send ? 1 : -1);
    errmsg_append(text, "in ");
    format_match_queue(request->queue, text);
}

static bool is_running(const struct request *request)
{
    return request->state != REQUEST_IDLE || (request->upper && gpu_request_of(request)->is_busy);
}

/* Counted only now, so that starts and waits count nothing. */
static uint32_t count_running_with(const struct request *request)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < slab_capacity(&requests); i++) {
        const struct request *other = slab_find(&requests, i);

        count += other && !(other->flags & REQUEST_INTERNAL) && other->queue == request->queue &&
                 other->is_send == request->is_send && is_running(other);
    }
    return count;
}

static const char *state_in_words(const struct request *request)
{
    switch (request->state) {
    case REQUEST_IDLE:
    case REQUEST_RESERVED:
        return "waiting for a GPU";
    case REQUEST_POSTED:
        return "posted: the peer has not started its send";
    case RNDV_RTS_SENT:
        return "RTS sent: the peer has not started its receive, or is outside QMP";
    case RNDV_CTS_SENT:
        return "CTS sent: the peer has not started its send, or is outside QMP";
    case RNDV_PIPELINING:
        return "staging: its fragments wait for a GPU, or the peer is outside QMP";
    case RNDV_TRANSFERRING:
        return "transferring: an adapter, a GPU or a progress thread is moving the data";
    default:
        return "queued: the link is not up yet, or is full because the peer takes nothing from it";
    }
}

void format_progress(const struct request *request, struct errmsg *text)
{
    const struct match_queue *queue = request->queue;
    uint32_t started = (request->is_send ? queue->next_send : queue->next_recv) - FIRST_SERIAL;

    if (is_running(request))
        errmsg_append(text, "; of the queue's %ss, %u were started and %u completed; %s",
                      request->is_send ? "send" : "receive", started,
                      started - count_running_with(request), state_in_words(request));
    else
        errmsg_append(text, "; not running");
}
