/*
 * Rendezvous by fragments: after the CTS, the sender packs the data into packets. It works on any
 * transport, and for any memory and layout.
 *
 * Send:     MATCHED -> FRAGMENTING -> IDLE
 * Receive:  MATCHED -> CTS_SENT -LAST_FRAGMENT-> IDLE
 */
#include "base/counters.h"
#include "proto/rndv.h"
#include "proto/rndv_shm.h"

/* Two ranks that send to each other must also take turns at reading. */
enum { FRAGMENTS_PER_PASS = 2 };

/* Within a host, the receiver copies one fragment while the sender copies the next. */
#define LOCAL_FRAGMENT_BYTES (16 * KIB)

/* Returns how many bytes it had, or SIZE_MAX if there is no room. */
static size_t add_fragment(struct request *send, size_t full_bytes)
{
    struct peer *peer = send->peer;
    size_t left = send->layout.bytes - send->rndv.offset, bytes = min_size(left, full_bytes);
    void *body = packet_add(
        peer, (struct frame){bytes == left ? FRAME_LAST_FRAGMENT : FRAME_FRAGMENT,
                             .length = (uint16_t)bytes, .request_id = send->rndv.remote_id,
                             .copy_cost = tuned_copy_cost(&peer->pack_tuner)});

    assert(send->state == RNDV_FRAGMENTING);
    if (!body)
        return SIZE_MAX;
    tuned_copy(&peer->pack_tuner, ITER_OVER(body, bytes), &send->rndv.iter, bytes,
               peer->maps && bytes == full_bytes);
    counter_add(COUNTER_CHUNKED_BYTES, bytes);
    send->rndv.offset += bytes;
    if (bytes == left) {
        list_remove(&send->pending.node);
        request_complete_when_sent(send, PATH_FRAGMENTS);
    }
    return bytes;
}

/* Pending frames go first, so that a long message holds up no handshake and no barrier. */
static bool send_fragments(struct hook *hook)
{
    struct peer *peer = peer_of_queue(hook, PEER_FRAGMENTS);
    size_t full_bytes = peer_capabilities(peer)->packet_payload, bytes;
    bool moved = false;

    if (peer->maps)
        full_bytes = min_size(full_bytes, LOCAL_FRAGMENT_BYTES);
    for (size_t sent = 0; sent < FRAGMENTS_PER_PASS * full_bytes; sent += bytes, moved = true)
        if (peer_has_pending(peer) || list_is_empty(&hook->queue) ||
            (bytes = add_fragment(request_of_node(hook->queue.next), full_bytes)) == SIZE_MAX)
            break;
    return moved;
}

void rndv_frag_on_cts(struct request *send, const struct rndv_hdr *cts)
{
    /* The CPU of neither side can touch a buffer on a GPU. */
    if (unlikely(send->upper || rndv_hdr_is_on_gpu(cts))) {
        rndv_refuse_cts(send);
        return;
    }
    request_set_state(send, REQUEST_MATCHED, RNDV_FRAGMENTING);
    send->rndv.iter = iter_begin(&send->layout);
    peer_enqueue(send->peer, PEER_FRAGMENTS, &send->pending.node, send_fragments);
}

void rndv_frag_on_rts(struct request *recv, UNUSED const struct rndv_hdr *rts)
{
    rndv_send_cts(recv);
}

void rndv_frag_on_frame(struct peer *peer, const struct frame *frame)
{
    struct request *recv = request_of_id(peer, frame->request_id, RNDV_CTS_SENT);

    if (unlikely(recv->upper))
        protocol_error(peer, "a fragment for a buffer on a GPU");
    if (unlikely(frame->length > recv->layout.bytes - recv->rndv.offset))
        protocol_error(peer, "more data than its receive has room for");
    tuned_copy(&peer->unpack_tuner, &recv->rndv.iter, ITER_OVER(frame + 1, frame->length),
               frame->length, false);
    recv->rndv.offset += frame->length;
    if (frame->type != FRAME_LAST_FRAGMENT)
        return;
    if (peer->allows_cma)
        rndv_cma_note_fragments(recv, frame->copy_cost);
    rndv_complete_recv(recv, PATH_FRAGMENTS);
}

bool rndv_frag_add_hdr(struct request *request, enum frame_type type)
{
    return rndv_hdr_add(request, type, (struct rndv_hdr){.key_type = KEY_NONE}, NULL) != NULL;
}

const struct proto rndv_frag_proto = {.start_send = rndv_start_send,
                                      rndv_start_recv,
                                      rndv_frag_add_hdr,
                                      rndv_frag_on_rts,
                                      rndv_frag_on_cts};
