/*
 * Programs written for MPI expect a small send to complete before its receive is posted. So a
 * sender that waits for nothing but such sends sends BUFFER_REQ, and the receiver then runs the
 * rendezvous into a buffer of its own, within QMP_EARLY_BUDGET.
 */
#pragma once

#include "proto/request.h"

/* Asks for that, if the request is such a send. False if it is too early, or there is no room. */
bool rndv_buffer_ask(struct request *request);

void rndv_buffer_on_frame(struct peer *peer, const struct frame *frame);

/* Once the connections are closed: ends the buffering that is under way. */
void rndv_buffer_close(void);
