/* The life of a reliable connection. Failures leave their cause in the interface's `err`. */
#pragma once

#include "setup.h"

/* Finds the connection to this rank, or creates it with a queue pair that is not yet connected. */
struct verbs_conn *conn_to_rank(struct verbs *verbs, int rank);

/* The same for the bulk connection of one that is up; see bulk.h. NULL is no failure. */
struct verbs_conn *conn_create_bulk(struct verbs_conn *owner);

static inline struct verbs_conn *conn_by_qp_number(const struct verbs *verbs, uint32_t number)
{
    struct hash_node *node = hash_find(&verbs->by_qp_number, number);

    return node ? container_of(node, struct verbs_conn, by_qp_number) : NULL;
}

/* Connects our queue pair to the one in the request. It then receives, but does not send. */
bool conn_begin_receiving(struct verbs_conn *conn, const struct conn_request *request,
                          const struct route_to_peer *route);

/* The peer is known to be receiving. `notify_peer` sends a packet that says the same of us. */
void conn_established(struct verbs_conn *conn, bool notify_peer);

/* Back to CONN_NEW, in the given partition, after an attempt that came to nothing. */
bool conn_reset(struct verbs_conn *conn, uint16_t pkey_index);

struct conn *conn_open(struct iface *iface, int rank, const void *address);

/* Repeats the attempts that have had no answer. A busy peer may take hours, so none gives up. */
bool conns_retry(struct verbs *verbs, uint64_t now);

void conns_destroy(struct verbs *verbs);
