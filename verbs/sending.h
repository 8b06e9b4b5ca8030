/* The send queue of a link: packets, credits, and the chain that one doorbell posts. */
#pragma once

#include "state.h"

void *sending_reserve(struct link *base, size_t bytes, size_t *room);
void sending_commit(struct link *base, size_t bytes);
bool sending_flush(struct link *base);
enum dispatch sending_send(struct link *base, struct packet_head head, const void *body,
                           size_t bytes);

/* For a new link. */
void sending_prepare(struct verbs_link *link);

/* A completion has shown that all requests up to this serial number are over. */
void sending_retire(struct verbs_link *link, uint32_t serial);

/* Sends a request that the peer's program never sees, and that fails if the peer is gone. */
bool sending_probe(struct verbs_link *link);

static inline bool link_has_queue_room(const struct verbs_link *link)
{
    return link->posted - link->retired < link->verbs->shape.depth;
}

/* Smaller amounts ride on packets that go anyway. */
static inline bool link_must_return_credits(const struct verbs_link *link)
{
    return 2 * link->owed_credits >= link->window;
}

/* Has the poll that is under way, or the next, flush the link. */
static inline void link_needs_service(struct verbs_link *link)
{
    if (!list_is_linked(&link->in_service))
        list_append(&link->verbs->in_need, &link->in_service);
}

static inline void chain_append(struct verbs_link *link, struct ibv_send_wr *request)
{
    request->wr_id = link->work_id + ++link->posted;
    *(link->first ? &link->last->next : &link->first) = request;
    link->last = request;
}
