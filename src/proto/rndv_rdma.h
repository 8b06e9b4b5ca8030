/* What the parts of the rendezvous by RDMA share, and what it lends to other protocols. */
#pragma once

#include "proto/rndv_hdr.h"

/* The immediate of a put is the id of the receive, below the number of further stripes. */
enum { IMM_ID_BITS = 30, IMM_ID_MASK = (1 << IMM_ID_BITS) - 1 };

_Static_assert(RAILS_MAX <= 1 << (32 - IMM_ID_BITS), "an immediate can count all stripes");

bool rndv_rdma_add_hdr(struct request *request, enum frame_type type);
void rndv_rdma_on_match(struct request *request, const struct rndv_hdr *remote); /* RTS or CTS */

/* In place of that, after rndv_reg_borrow_on, for a contiguous partner with a key for `conn`. */
void rndv_rdma_transfer_on(struct request *request, struct conn *conn,
                           const struct rndv_hdr *remote);

void rndv_rdma_on_immediate(struct peer *peer, uint32_t imm);
void rndv_rdma_on_transferred(void *owner);

/* ---- rndv_reg.c: registrations, and the work requests on them ---- */

/* The strided buffer of a request's last partner. */
struct remote_layout {
    size_t bytes, vector_count;
    struct vector vectors[];
};

/* Once the interfaces are open. */
void rndv_reg_open(void);

/* At the declaration. False if the buffer will always have to be copied. */
bool rndv_reg_acquire(struct request *request);
void rndv_reg_release(struct request *request);

/* In place of the first, for memory that a layer above keeps registered, on the first rail at
 * least. */
void rndv_reg_borrow(struct request *request, const struct region_set *regions);

/* The same for one connection that is none of the rails. It builds the work requests too. */
void rndv_reg_borrow_on(struct request *request, const struct region_set *regions,
                        struct conn *conn);

/* A start with REQUEST_CACHED calls the first once, and then the second for each request. */
void rndv_reg_validate(void);
void rndv_reg_refresh(struct request *request);

/* The same memory as a region of another rail, or NULL. */
struct region *rndv_reg_on_rail(struct request *request, struct iface *iface);

/* Whether its header can tell the peer how to reach its buffer. */
bool rndv_reg_has_key(const struct request *request);

/*
 * Work requests for `bytes` of a layout from `offset` on, on one rail. The other side is `remote`,
 * or else contiguous. NULL when out of memory.
 */
struct transfer *rndv_reg_plan(struct request *request, struct conn *conn,
                               const struct region *region, const struct layout *layout,
                               const struct remote_layout *remote, size_t offset, size_t bytes);

/*
 * Only one side moves the data, so a request builds its work requests when it first has to, and
 * again if its partner's layout changes. One that repeats builds them ahead, for a contiguous one.
 */
void rndv_reg_fit(struct request *request, const struct rndv_hdr *partner);
void rndv_reg_plan_ahead(struct request *request);

/* ---- multirail.c ---- */

struct multirail {
    size_t stripe_bytes; /* of each but the last */
    struct region *regions[RAILS_MAX];
    struct transfer *transfers[RAILS_MAX];
};

/* For a request that is registered on the first rail. If another refuses, nothing happens. */
void multirail_register(struct request *request);
void multirail_deregister(struct request *request);

/* The stripes of the first `bytes`. If memory runs out, there are none. */
void multirail_plan(struct request *request, size_t bytes);
void multirail_unplan(struct request *request);

/* Puts or gets the first `bytes`. */
void multirail_transfer(struct request *request, const struct rndv_hdr *remote, size_t bytes);
