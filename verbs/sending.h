/* The send queue of a connection: packets, credits, and the chain that one doorbell posts. */
#pragma once

#include "state.h"

void *sending_reserve(struct conn *base, size_t bytes, size_t *room);
void sending_commit(struct conn *base, size_t bytes);
bool sending_flush(struct conn *base);
enum send_status sending_short(struct conn *base, struct packet_head head, const void *body,
                               size_t bytes);
bool sending_zcopy(struct transfer *transfer, struct packet_head head);

/* For a new connection. */
void sending_prepare(struct verbs_conn *conn);

/* A completion has shown that all requests up to this sequence number are over. */
void sending_retire(struct verbs_conn *conn, uint32_t serial);

/* Sends a request that the peer's program never sees, and that fails if the peer is gone. */
bool sending_probe(struct verbs_conn *conn);
bool sending_ping(struct conn *base);

/* Rings the doorbell for a chain, and leaves a failure to the next flush. */
void sending_post(struct verbs_conn *conn);

/* Before a further request is added to a chain. */
void sending_post_ahead(struct verbs_conn *conn);

static inline bool conn_has_queue_room(const struct verbs_conn *conn)
{
    return conn->posted - conn->retired < conn->verbs->caps.depth;
}

static inline bool conn_has_pending_transfers(const struct verbs_conn *conn)
{
    return !list_is_empty(&conn->pending_puts) || !list_is_empty(&conn->pending_gets);
}

static inline bool conn_has_transfers(const struct verbs_conn *conn)
{
    return conn_has_pending_transfers(conn) || conn->backlog || conn->carrier->backlog;
}

/* There is something to send, and the connection is not up. A later tick sees to that. */
static inline void conn_want(struct verbs_conn *conn)
{
    if (conn->state == CONN_CLOSED && !list_is_linked(&conn->in_queue))
        list_append(&conn->verbs->wanted, &conn->in_queue);
    conn->verbs->needs_scan = true;
}

/* Smaller amounts ride on packets that go anyway. */
static inline bool conn_must_return_credits(const struct verbs_conn *conn)
{
    return 2 * conn->credits_to_return > conn->granted_credits;
}

/* Makes the current poll, or else the next, flush the connection. */
static inline void conn_schedule_flush(struct verbs_conn *conn)
{
    if (!list_is_linked(&conn->in_flush_list))
        list_append(&conn->verbs->flush_list, &conn->in_flush_list);
}

static inline void chain_append(struct verbs_conn *conn, struct ibv_send_wr *request)
{
    assert(conn_has_queue_room(conn));
    request->wr_id = conn->work_id + ++conn->posted;
    *(conn->first ? &conn->last->next : &conn->first) = request;
    conn->last = request;
}
