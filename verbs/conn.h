/*
 * The life of a reliable connection. Its record lasts until the end, since the layers above point
 * to it, but its queue pairs and credits come and go. Failures leave their cause in the interface's
 * `err`.
 */
#pragma once

#include "setup.h"

/* Finds the connection to this rank, or creates it as a closed one. */
struct verbs_conn *conn_to_rank(struct verbs *verbs, int rank);

static inline struct verbs_conn *conn_by_qp_number(const struct verbs *verbs, uint32_t number)
{
    struct hash_node *node = hash_find(&verbs->by_qp_number, number);

    return node ? container_of(node, struct verbs_conn, by_qp_number) : NULL;
}

/* The peer can close a connection before we have noticed that it is up. */
static inline bool conn_is_connecting(const struct verbs_conn *conn)
{
    return list_is_linked(&conn->in_connecting) && !gate_is_closed(conn->gate);
}

/* Begins the next generation of a closed connection. A failure also sets errno. */
bool conn_acquire(struct verbs_conn *conn);

/* The same for the bulk connection of one that is up; see bulk.h. False is no failure. */
bool conn_acquire_bulk(struct verbs_conn *owner);

/* Whatever has been posted for a receive of the peer's counts as delivered. */
void conn_release(struct verbs_conn *conn);

/*
 * Connects our queue pair to the one in the peer's `request`. It then receives, but does not send.
 * It stays CONN_NEW if the path is not known yet.
 */
bool conn_begin_receiving(struct verbs_conn *conn, const struct route_to_peer *route);

/* The peer is known to be receiving. */
void conn_confirm(struct verbs_conn *conn);

/* The peer is known to have confirmed. `notify_peer` sends a packet that says the same of us. */
void conn_established(struct verbs_conn *conn, bool notify_peer);

/* Back to CONN_NEW, in the given partition, after an attempt that came to nothing. */
bool conn_reset(struct verbs_conn *conn, uint16_t pkey_index);

/* Makes an attempt now, and sets the time of the next. */
bool conn_send_request(struct verbs_conn *conn);

/* Repeats the attempts that have had no answer. A busy peer may take hours, so none gives up. */
bool conns_retry(struct verbs *verbs, uint64_t time_passed);

/* The time from this attempt, counted from 0, to the next. */
uint64_t retry_delay(unsigned attempt, int job_size, uint64_t random);

void conns_destroy(struct verbs *verbs);
