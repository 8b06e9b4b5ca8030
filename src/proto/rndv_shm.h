/* What the rendezvous by mapping lends to other protocols, and its part for private memory. */
#pragma once

#include "proto/rndv_hdr.h"

/* The header's region, until the next call for this peer; NULL if it cannot be mapped. */
char *rndv_shm_map(struct peer *peer, const struct rndv_hdr *hdr);

/* Copies a part of a contiguous send to the buffer of a CTS, which has been mapped before. */
void rndv_shm_put_part(struct request *send, const struct rndv_hdr *cts, size_t start,
                       size_t bytes);

/* ---- rndv_cma.c ---- */

/* For an unregistered receive. False if the data had better come in fragments. */
bool rndv_cma_get(struct request *recv, const struct rndv_hdr *rts);

/* For a receive that has had its last fragment, with what its sender's copies have cost. */
void rndv_cma_note_fragments(const struct request *recv, uint64_t senders_cost);
