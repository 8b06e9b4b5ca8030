/*
 * The rendezvous. The sender sends RTS; the receiver then either gets the data and sends FIN, or
 * sends CTS, and the sender moves the data. A receive may also send its CTS early. One rule settles
 * an RTS and a CTS that cross: a sender answers every CTS that is long enough, so a receiver that
 * has sent one leaves the data alone.
 *
 * rndv.c has this handshake. The protocols differ only in how the data moves.
 */
#pragma once

#include "proto/rndv_hdr.h"

extern const struct proto rndv_rdma_proto, rndv_shm_proto, rndv_frag_proto, hybrid_proto;

/* Sends with REQUEST_LINGERS whose CTS may be on its way. Anyone may take them out. */
extern struct list rndv_unanswered;

void rndv_start_send(struct request *send);
void rndv_start_recv(struct request *recv);

/* For a receive whose start has found its RTS, which this frees. */
void rndv_take_unexpected(struct request *recv, struct unexpected *rts);

/* For a receive that has met its RTS. */
void rndv_take_rts(struct request *recv, const struct rndv_hdr *rts);

/* The receiver's two answers: the sender is to move the data, or it has been moved. */
void rndv_send_cts(struct request *recv);
void rndv_send_fin(struct request *recv);

/* For a send that has no way to answer its CTS. It waits again, now for FRAG_CTS or FIN. */
void rndv_refuse_cts(struct request *send);

/* For a send that has met a CTS which is long enough; and for a receive that has just sent one. */
void rndv_take_cts(struct request *send, const struct rndv_hdr *cts);
void rndv_await_data(struct request *recv);

/* The sender's CPU has written all of it to the receive's buffer. */
void rndv_send_put_fin(struct request *send);

/* For a receive that has sent its CTS, and now has all the data. */
void rndv_complete_recv(struct request *recv, enum data_path path);

void rndv_on_rts(struct peer *peer, const struct frame *frame);
void rndv_on_cts(struct peer *peer, const struct frame *frame);
void rndv_on_fin(struct peer *peer, const struct frame *frame);
void rndv_on_put_fin(struct peer *peer, const struct frame *frame);
void rndv_on_rts_drop(struct peer *peer, const struct frame *frame);

/*
 * An early CTS has a key. So after many without one, the peer's receives are taken to be of a kind
 * that sends none. A few prove nothing, since a halo may have one packed face among others.
 */
enum { KEYLESS_CTS_MAX = 16 };

static inline bool rndv_expects_early_cts(const struct match_queue *queue)
{
    return queue->keyless_cts < KEYLESS_CTS_MAX;
}

/* A collective's receive needs the RTS to check the operation and the length. */
static inline bool rndv_suits_early_cts(const struct request *request)
{
    return request->is_programs_recv &&
           request->layout.bytes >= peer_capabilities(request->peer)->put_bytes;
}

/* ---- rndv_frag.c, which the other protocols fall back to ---- */

bool rndv_frag_add_hdr(struct request *request, enum frame_type type);
void rndv_frag_on_rts(struct request *recv, const struct rndv_hdr *rts);
void rndv_frag_on_cts(struct request *send, const struct rndv_hdr *cts);
void rndv_frag_on_frame(struct peer *peer, const struct frame *frame);
