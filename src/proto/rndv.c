/*
 * Send:     IDLE -> RTS_SENT -FIN-> IDLE
 *           IDLE -> [RTS_SENT] -CTS-> MATCHED -> the protocol moves the data -> IDLE
 * Receive:  POSTED -RTS-> MATCHED -> the protocol gets the data -> FIN_PENDING -> IDLE
 *           POSTED -> [MATCHED] -> CTS_SENT -the data-> IDLE
 */
#include "proto/rndv.h"

#include "mem/block.h"
#include "proto/channel.h"

struct list rndv_unanswered = LIST_EMPTY_AT(rndv_unanswered);

static bool take_deferred(struct hook *hook);

/* Requests that have found their partner's frame at their start, and act on it later. */
static struct hook deferred = HOOK_AT(deferred, take_deferred);

static void defer(struct request *request, struct unexpected *matched)
{
    request->rndv.matched = matched;
    hook_enqueue(&deferred, &request->pending.node);
}

/* ---- The sender ---- */

static ALWAYS_INLINE bool add_rts(struct pending *pending)
{
    struct request *send = request_of_node(&pending->node);

    if (!channel_announce(send, FRAME_RTS))
        return false;
    request_set_state(send, RNDV_RTS_PENDING, RNDV_RTS_SENT);
    if (send->flags & REQUEST_LINGERS && rndv_expects_early_cts(send->queue))
        list_append(&rndv_unanswered, &send->pending.node);
    return true;
}

void rndv_take_cts(struct request *send, const struct rndv_hdr *cts)
{
    assert(send->state == REQUEST_MATCHED && cts->bytes >= send->layout.bytes);
    send->rndv.remote_id = cts->request_id;
    send->rndv.offset = 0;
    if (unlikely(send->flags & REQUEST_LINGERS && !rndv_hdr_has_key(cts))) {
        send->flags &= (uint16_t)~REQUEST_BULK;
        if (rndv_expects_early_cts(send->queue))
            send->queue->keyless_cts++;
    }
    send->proto->on_cts(send, cts);
}

static void take_kept_cts(struct request *send, struct unexpected *cts)
{
    rndv_take_cts(send, rndv_hdr_of(cts));
    unexpected_free(cts);
}

/* False if there is none. A receive that is too short learns so from the RTS. */
static NOINLINE bool take_unexpected_cts(struct request *send)
{
    struct unexpected *cts = unexpected_claim(&send->queue->unexpected_cts, send->match.seq);

    if (!cts)
        return false;
    if (rndv_hdr_of(cts)->bytes < send->layout.bytes) {
        unexpected_free(cts);
        return false;
    }
    request_set_state(send, REQUEST_IDLE, REQUEST_MATCHED);
    (send->flags & REQUEST_COPIES ? defer : take_kept_cts)(send, cts);
    return true;
}

void rndv_start_send(struct request *send)
{
    request_begin_send(send);
    send->completion->pending++;
    if (!list_is_empty(&send->queue->unexpected_cts) && take_unexpected_cts(send))
        return;
    request_set_state(send, REQUEST_IDLE, RNDV_RTS_PENDING);
    seq_insert(&send->queue->sends.list, &send->match);
    pending_send(send->peer, &send->pending, add_rts);
}

/* An RTS that has not gone yet is not needed any more. */
static inline void stop_waiting(struct request *send)
{
    request_set_state(send, RNDV_RTS_PENDING | RNDV_RTS_SENT, REQUEST_MATCHED);
    seq_list_remove(&send->queue->sends, &send->match);
    list_remove(&send->pending.node);
}

void rndv_on_cts(struct peer *peer, const struct frame *frame)
{
    const struct rndv_hdr *cts = rndv_hdr_check(peer, frame);
    struct match_queue *queue = match_queue_for(peer, frame);

    if (!queue)
        return;
    if (rndv_hdr_has_key(cts))
        queue->keyless_cts = 0;
    if (match_is_ahead(queue, true, frame->seq)) {
        seq_insert(&queue->unexpected_cts, &unexpected_copy(peer, frame)->match);
        return;
    }
    struct request *send = request_find(&queue->sends, frame->seq);

    /* Either the send went eagerly and is over, or the receive is truncated and will send FIN. */
    if (!send || cts->bytes < send->layout.bytes)
        return;
    stop_waiting(send);
    rndv_take_cts(send, cts);
}

static bool add_cts_nack(struct pending *pending)
{
    struct request *send = request_of_node(&pending->node);
    uint32_t header_bytes = send->channel.bytes;
    struct rndv_hdr hdr = {.offset = send->rndv.remote_id, .key_type = KEY_NONE};

    if (!rndv_hdr_add(send, FRAME_CTS_NACK, hdr, NULL))
        return false;
    send->channel.bytes = header_bytes; /* its channel still has the RTS */
    request_set_state(send, RNDV_RTS_PENDING, RNDV_RTS_SENT);
    return true;
}

void rndv_refuse_cts(struct request *send)
{
    request_set_state(send, REQUEST_MATCHED, RNDV_RTS_PENDING);
    seq_insert(&send->queue->sends.list, &send->match);
    pending_send(send->peer, &send->pending, add_cts_nack);
}

static inline void complete_send(struct request *send)
{
    stop_waiting(send);
    request_complete(send, PATH_GET);
}

void rndv_on_fin(struct peer *peer, const struct frame *frame)
{
    const uint32_t *further = (const void *)(frame + 1);

    complete_send(request_of_id(peer, frame->request_id, RNDV_RTS_SENT));
    for (size_t i = 0; i < frame->length / sizeof *further; i++)
        complete_send(request_of_id(peer, further[i], RNDV_RTS_SENT));
}

void rndv_on_rts_drop(struct peer *peer, const struct frame *frame)
{
    struct match_queue *queue = match_queue_for(peer, frame);
    struct request *send = queue ? request_find(&queue->sends, frame->seq) : NULL;

    if (!send)
        return;
    job.in_flight -= frame->flag && send->coll_op == COLL_OP_NONE;
    complete_send(send);
}

static bool add_put_fin(struct pending *pending)
{
    struct request *send = request_of_node(&pending->node);

    if (!packet_add(send->peer, (struct frame){FRAME_PUT_FIN, .request_id = send->rndv.remote_id,
                                               .offset = send->layout.bytes}))
        return false;
    request_complete_when_sent(send, PATH_PUT);
    return true;
}

void rndv_send_put_fin(struct request *send)
{
    request_set_state(send, REQUEST_MATCHED | RNDV_TRANSFERRING, RNDV_FIN_PENDING);
    pending_send(send->peer, &send->pending, add_put_fin);
}

/* ---- The receiver ---- */

INLINED_WHEN_JOINED void rndv_await_data(struct request *recv)
{
    request_set_state(recv, REQUEST_POSTED | RNDV_CTS_PENDING, RNDV_CTS_SENT);
    recv->rndv.iter = iter_begin(&recv->layout);
    recv->rndv.offset = recv->rndv.imms = 0;
}

static bool add_cts(struct pending *pending)
{
    struct request *recv = request_of_node(&pending->node);

    if (!channel_announce(recv, FRAME_CTS))
        return false;
    rndv_await_data(recv);
    return true;
}

void rndv_send_cts(struct request *recv)
{
    request_set_state(recv, REQUEST_MATCHED | RNDV_TRANSFERRING, RNDV_CTS_PENDING);
    pending_send(recv->peer, &recv->pending, add_cts);
}

/* A receive ends only when its FIN is out, or the sender would depend on our next call. */
static ALWAYS_INLINE bool add_fin(struct pending *pending)
{
    struct request *recv = request_of_node(&pending->node);

    if (!packet_add_fin(recv->peer, recv->rndv.remote_id))
        return false;
    request_complete_when_sent(recv, PATH_GET);
    return true;
}

INLINED_WHEN_JOINED void rndv_send_fin(struct request *recv)
{
    request_set_state(recv, REQUEST_MATCHED | RNDV_TRANSFERRING, RNDV_FIN_PENDING);
    pending_send(recv->peer, &recv->pending, add_fin);
}

INLINED_WHEN_JOINED void rndv_take_rts(struct request *recv, const struct rndv_hdr *rts)
{
    bool fits = request_accept(recv, rts->frame.coll_op, rts->bytes);

    if (recv->state == RNDV_CTS_SENT && fits)
        return; /* the two have crossed */
    request_set_state(recv, REQUEST_POSTED | RNDV_CTS_SENT | REQUEST_MATCHED, REQUEST_MATCHED);
    recv->rndv.remote_id = rts->request_id;
    if (fits)
        recv->proto->on_rts(recv, rts);
    else
        rndv_send_fin(recv);
}

void rndv_on_rts(struct peer *peer, const struct frame *frame)
{
    const struct rndv_hdr *rts = rndv_hdr_check(peer, frame);
    struct request *recv = request_match(peer, frame);

    if (likely(recv))
        rndv_take_rts(recv, rts);
}

static void take_kept_rts(struct request *recv, struct unexpected *rts)
{
    if (rts->state == UNEXPECTED_BUFFERED)
        request_deliver(recv, COLL_OP_NONE, rts->data->data, rts->data_bytes, PATH_BUFFERED);
    else
        rndv_take_rts(recv, rndv_hdr_of(rts));
    unexpected_free(rts);
}

void rndv_take_unexpected(struct request *recv, struct unexpected *rts)
{
    bool would_copy = (recv->flags & (REQUEST_COPIES | REQUEST_EARLY_CTS)) == REQUEST_COPIES;

    (would_copy || rts->state != UNEXPECTED_PLAIN ? defer : take_kept_rts)(recv, rts);
}

/* An early CTS only saves time, so it is left out if there is no room for it. */
void rndv_start_recv(struct request *recv)
{
    struct unexpected *rts = request_post(recv);

    if (rts)
        rndv_take_unexpected(recv, rts);
    else if (recv->flags & REQUEST_EARLY_CTS && recv->state == REQUEST_POSTED &&
             !peer_has_pending(recv->peer))
        add_cts(&recv->pending);
}

/* An early CTS may be answered without an RTS, so the receive may still be posted. */
void rndv_complete_recv(struct request *recv, enum data_path path)
{
    assert(recv->state == RNDV_CTS_SENT);
    request_unmatch(recv);
    request_complete(recv, path);
}

void rndv_on_put_fin(struct peer *peer, const struct frame *frame)
{
    struct request *recv = request_of_id(peer, frame->request_id, RNDV_CTS_SENT);

    if (unlikely(frame->offset > recv->layout.bytes))
        protocol_error(peer, "more data than its receive has room for");
    recv->rndv.offset = frame->offset;
    rndv_complete_recv(recv, PATH_PUT);
}

static bool take_deferred(struct hook *hook)
{
    bool moved = false;

    list_for_each_safe(node, &hook->queue) {
        struct request *request = request_of_node(node);
        struct unexpected *matched = request->rndv.matched;

        if (matched->state == UNEXPECTED_BUFFERING)
            continue;
        request->rndv.matched = NULL;
        list_remove(node);
        (request->is_send ? take_kept_cts : take_kept_rts)(request, matched);
        moved = true;
    }
    return moved;
}
