/* Puts and gets. UCX takes only contiguous ones, so each block is an operation. */
#pragma once

#include "state.h"

struct ucx_transfer {
    struct ucx *ucx;
    struct ucx_conn *conn; /* gone by the time that the last transfers are released */
    void *owner;
    const struct ucx_region *region;
    size_t bytes;
    struct piece *pieces, only_piece;

    /* The put or get that is under way. */
    size_t operations;
    bool needs_imm;
    struct am_header imm;
    struct list in_completed;
};

struct transfer *transfers_prepare(struct conn *base, const struct transfer_plan *plan);
void transfers_release(struct transfer *opaque);
bool transfers_put(struct transfer *opaque, const struct remote_buffer *to, uint32_t imm);
bool transfers_get(struct transfer *opaque, const struct remote_buffer *from, size_t bytes);

/* Sends the immediates that are due, and returns how many events it has made. */
int transfers_complete(struct ucx *ucx, struct event events[EVENTS_PER_POLL]);
