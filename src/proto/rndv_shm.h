/* The part of the rendezvous by mapping that is for private memory. */
#pragma once

#include "proto/rndv_hdr.h"

/* For an unregistered receive. False if the data had better come in fragments. */
bool rndv_cma_get(struct request *recv, const struct rndv_hdr *rts);

/* For a receive that has had its last fragment, with what its sender's copies have cost. */
void rndv_cma_note_fragments(const struct request *recv, uint64_t senders_cost);
