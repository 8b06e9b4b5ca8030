/*
 * The pipelined rendezvous, for a message of which at least one side has to be staged. The receiver
 * asks for one fragment after the other, each with a FRAG_CTS, and only when it has room for it. On
 * both sides a fragment is an ordinary request in host memory, so any protocol can move it.
 *
 *     sender                              receiver
 *     RTS, or CTS_NACK for a CTS  ---->
 *                                 <----   FRAG_CTS, up to four ahead
 *     copy to the host, then put  ====>   copy to the GPU
 *
 * Each side completes when its last fragment has. A side in host memory needs no staging.
 */
#pragma once

#include "device/staging.h"
#include "proto/rndv.h"

/* For a receive that has accepted an RTS, and has the id of its send. */
void pipeline_receive(struct request *recv);

void pipeline_on_cts_nack(struct peer *peer, const struct frame *frame);
void pipeline_on_frag_cts(struct peer *peer, const struct frame *frame);

/* The connections must be closed. */
void pipelines_close(void);
