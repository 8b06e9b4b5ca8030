/* The eager protocol: the whole message goes in one frame, and the send is then complete. */
#pragma once

#include "proto/request.h"

/* For messages up to the eager limit; and for sends that fit a packet and cannot be registered. */
extern const struct proto eager_proto, eager_fallback_proto;

/* Like request_start. Callers can inline it, which a halo of small messages feels. */
void eager_start(struct request *request);

/* Starts a send from where its data is, if given a put's plan. It completes when that is over. */
void eager_start_zcopy(struct request *send, struct transfer *transfer);

void eager_on_frame(struct peer *peer, const struct frame *frame);

/*
 * A short message is one that goes alone, so that its latency is all that counts: a handle of its
 * own, or part of a collective. It skips the packet builder and the progress loop. On the wire it
 * is an EAGER frame like any other. This returns whether the request can be one.
 */
bool eager_declare_short(struct request *request);

/*
 * These take the next sequence number and start the request; a send is then complete. False, with
 * nothing changed, if it needs request_start. No packet may be open.
 */
bool eager_send_short(struct request *send);
bool eager_post_short(struct request *recv);

/* If the receive is posted, polls only its interface, until anything arrives or a turn is due. */
void eager_poll_short(struct request *recv);
