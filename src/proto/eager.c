/*
 * Send:     IDLE -> [EAGER_PENDING] -> [FLUSHING] -> IDLE; without credits, a rendezvous
 *           IDLE -> TRANSFERRING (zero-copy) -> IDLE
 * Receive:  IDLE -> POSTED -> IDLE; if an RTS comes instead, a rendezvous
 */
#include "proto/eager.h"

#include "base/counters.h"
#include "peer/credit.h"
#include "progress/idle.h"
#include "progress/progress.h"
#include "progress/watchdog.h"
#include "proto/rndv.h"

static ALWAYS_INLINE struct frame head_of(const struct request *request)
{
    return (struct frame){FRAME_EAGER, .coll_op = request->coll_op,
                          .length = (uint16_t)request->layout.bytes, .seq = request->match.seq,
                          .match_id = request->queue->id};
}

static NOINLINE void pack_tuned(struct request *send, char *body)
{
    struct iter from = iter_begin(&send->layout);
    size_t bytes = send->layout.bytes;

    tuned_copy(&send->peer->pack_tuner, ITER_OVER(body, bytes), &from, bytes, true);
}

static ALWAYS_INLINE bool add_frame(struct request *send)
{
    char *body = packet_add(send->peer, head_of(send));

    if (unlikely(!body))
        return false;
    if (unlikely(send->layout.bytes >= COPY_TUNED_BYTES_MIN) && send->peer->maps)
        pack_tuned(send, body);
    else
        layout_pack(body, &send->layout);
    counter_add(COUNTER_EAGER_BYTES, send->layout.bytes);
    return true;
}

static bool add_pending_frame(struct pending *pending)
{
    struct request *send = request_of_node(&pending->node);

    assert(send->state == EAGER_PENDING);
    if (!add_frame(send))
        return false;
    request_complete_when_sent(send, PATH_EAGER);
    return true;
}

/* The receive was longer, and has sent its CTS early. */
static NOINLINE void drop_cts(struct request *send)
{
    struct unexpected *cts = unexpected_claim(&send->queue->unexpected_cts, send->match.seq);

    if (cts)
        unexpected_free(cts);
}

static bool add_zcopy_frame(struct request *send, struct transfer *transfer)
{
    struct frame frame = head_of(send);
    struct packet_head head;

    memcpy(&head, &frame, sizeof head);
    packet_commit(send->peer);
    if (!send->peer->transport->send_zcopy(transfer, head))
        return false;
    peer_needs_flush(send->peer);
    counter_add(COUNTER_EAGER_BYTES, send->layout.bytes);
    counter_add(COUNTER_ZERO_COPY_EAGER_BYTES, send->layout.bytes);
    send->completion->pending++;
    send->path = PATH_EAGER;
    send->rndv.transfers_left = 1;
    request_set_state(send, REQUEST_IDLE, RNDV_TRANSFERRING);
    return true;
}

static ALWAYS_INLINE void start_send_by(struct request *send, struct transfer *zcopy)
{
    struct peer *peer = send->peer;

    if (!credits_suffice(peer, send->layout.bytes) && !send->may_overdraw) {
        rndv_start_send(send);
        return;
    }
    request_begin_send(send);
    credits_spend(peer, send->layout.bytes);
    if (unlikely(!list_is_empty(&send->queue->unexpected_cts)))
        drop_cts(send);
    if (zcopy && !peer_has_pending(peer) && add_zcopy_frame(send, zcopy))
        return;
    if (peer_has_pending(peer) || !add_frame(send)) {
        send->completion->pending++;
        request_set_state(send, REQUEST_IDLE, EAGER_PENDING);
        pending_add(peer, &send->pending, add_pending_frame);
    } else if (unlikely(peer->may_hold_packets)) {
        send->completion->pending++;
        request_await_flush(send, PATH_EAGER);
    } else if (unlikely(send->flags & REQUEST_WATCHED)) {
        request_notify_completion(send, PATH_EAGER);
    }
}

static ALWAYS_INLINE void start_send(struct request *send)
{
    start_send_by(send, NULL);
}

void eager_start_zcopy(struct request *send, struct transfer *transfer)
{
    start_send_by(send, transfer);
}

static ALWAYS_INLINE void start_recv(struct request *recv)
{
    struct unexpected *rts = request_post(recv);

    if (rts)
        rndv_take_unexpected(recv, rts);
}

INLINED_WHEN_JOINED void eager_start(struct request *request)
{
    if (request->is_send)
        start_send(request);
    else
        start_recv(request);
}

void eager_on_frame(struct peer *peer, const struct frame *frame)
{
    struct request *recv = request_match(peer, frame);

    if (unlikely(!recv))
        return;
    credits_return(peer, frame->length);
    request_deliver(recv, frame->coll_op, frame + 1, frame->length, PATH_EAGER);
}

static bool is_small(struct request *request)
{
    return request->layout.bytes <= peer_capabilities(request->peer)->eager_bytes;
}

static bool fits_a_packet(struct request *request)
{
    return request->is_send &&
           request->layout.bytes <= peer_capabilities(request->peer)->packet_payload;
}

/* The send has had no credits. It needs no registration to copy into a buffer that it can map. */
static void on_cts(struct request *send, const struct rndv_hdr *cts)
{
    (send->peer->maps ? rndv_shm_proto.on_cts : rndv_frag_on_cts)(send, cts);
}

#define OPERATIONS .start_send = start_send, start_recv, rndv_frag_add_hdr, rndv_frag_on_rts, on_cts

const struct proto eager_proto = {is_small, OPERATIONS};
const struct proto eager_fallback_proto = {fits_a_packet, OPERATIONS};

/* ---- Short messages ---- */

INLINED_WHEN_JOINED bool eager_declare_short(struct request *request)
{
    if (request->proto->start_send != start_send || !layout_is_contiguous(&request->layout) ||
        request->layout.bytes + PACKET_OVERHEAD > peer_capabilities(request->peer)->short_packet)
        return false;
    struct frame head = head_of(request);

    memcpy(&request->eager.short_head, &head, sizeof request->eager.short_head);
    return true;
}

static ALWAYS_INLINE struct packet_head short_head(const struct request *request, uint32_t seq)
{
    struct frame frame = {.seq = seq, .match_id = request->queue->id};
    struct packet_head head;

    memcpy(&frame, &request->eager.short_head, sizeof request->eager.short_head);
    memcpy(&head, &frame, sizeof head);
    return head;
}

static COLD NOINLINE void observe_short_send(struct request *send)
{
    request_notify_start(send);
    request_notify_completion(send, PATH_EAGER);
}

INLINED_WHEN_JOINED bool eager_send_short(struct request *send)
{
    struct peer *peer = send->peer;
    struct match_queue *queue = send->queue;
    size_t bytes = send->layout.bytes;

    assert(send->state == REQUEST_IDLE && !peer->packet);
    if ((!credits_suffice(peer, bytes) && !send->may_overdraw) || peer_has_pending(peer) ||
        unlikely(!list_is_empty(&queue->unexpected_cts)))
        return false;
    enum send_status status = peer->transport->send_short(
        peer->conn, short_head(send, queue->next_send), layout_start(&send->layout), bytes);

    /* Reading the fields again is cheaper than keeping them in registers across the call. */
    if (unlikely(status != SEND_DONE)) {
        if (status == SEND_FAILED)
            peer_failed(send->peer);
        return false;
    }
    send->queue->next_send++;
    credits_spend(send->peer, send->layout.bytes);
    counter_add(COUNTER_EAGER_BYTES, send->layout.bytes);
    job.in_flight += send->coll_op == COLL_OP_NONE;
    if (unlikely(send->flags & REQUEST_WATCHED))
        observe_short_send(send);
    return true;
}

INLINED_WHEN_JOINED bool eager_post_short(struct request *recv)
{
    struct match_queue *queue = recv->queue;

    if (unlikely(!list_is_empty(&queue->unexpected)))
        return false;
    recv->match.seq = queue->next_recv++;
    list_append(&queue->posted.list, &recv->match.node);
    request_begin_recv(recv);
    return true;
}

/* Whether the event is the whole message for this receive, and nothing else. */
static ALWAYS_INLINE bool is_awaited(const struct event *event, const struct request *recv)
{
    if (event->type != EVENT_PACKET || event->rank != recv->peer->rank ||
        event->packet.bytes - PACKET_OVERHEAD - recv->layout.bytes >= 8)
        return false;
    const struct packet_head *head = event->packet.data;
    struct packet_head expected = short_head(recv, recv->match.seq);

    return head->words[0] == expected.words[0] && head->words[1] == expected.words[1];
}

INLINED_WHEN_JOINED void eager_poll_short(struct request *recv)
{
    struct iface *iface = recv->peer->iface;
    struct event events[EVENTS_PER_POLL];
    struct list *place = recv->match.node.previous;
    int count;

    if (recv->state != REQUEST_POSTED)
        return;
    /* Unposting it now, while its message is on its way, shortens the time after the arrival. */
    seq_list_remove(&recv->queue->posted, &recv->match);
    do {
        if (unlikely(--hooks.short_polls < 0)) {
            list_insert_after(place, &recv->match.node);
            return;
        }
    } while (!(count = iface->transport->poll(iface, events)));
    idle_end();
    if (unlikely(count != 1 || !is_awaited(events, recv))) {
        list_insert_after(place, &recv->match.node);
        progress_dispatch(iface, events, count);
        return;
    }
    size_t bytes = recv->layout.bytes;

    request_deliver(recv, recv->coll_op, (const struct frame *)events->packet.data + 1, bytes,
                    PATH_EAGER);
    credits_return(recv->peer, bytes);
    watchdog_note_event();
}
