/* The life of a connection. */
#include "tcp/state.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/heap.h"
#include "base/log.h"

#include <linux/tcp.h>

struct tcp_conn *tcp_conn_to(struct tcp *tcp, int rank)
{
    struct hash_node *node = hash_find(&tcp->by_rank, (uint64_t)rank);

    if (node)
        return container_of(node, struct tcp_conn, by_rank);
    struct tcp_conn *conn = heap_allocate(1, sizeof *conn);

    if (!conn) {
        tcp_fail(tcp, rank, "out of memory");
        return NULL;
    }
    conn->base = (struct conn){&tcp->base, rank};
    list_init(&conn->in_readable);
    hash_insert(&tcp->by_rank, &conn->by_rank, (uint64_t)rank);
    conn->next = tcp->conns;
    counter_add(COUNTER_CONNECTIONS, 1);
    return tcp->conns = conn;
}

void tcp_conn_established(struct tcp_conn *conn, struct tcp_socket *socket)
{
    struct errmsg port = {""};

    assert(!conn->socket);
    tcp_connector_stop(conn, socket);
    socket->role = SOCKET_CONNECTED;
    socket->conn = conn;
    conn->socket = socket;
    conn->heard_time = tcp_of(conn->base.iface)->clock;
    tcp_port_describe(&socket->port, &port);
    log_detail(2, "the connection with rank %d goes through %s", conn->base.rank, port.text);
}

/*
 * A host that lives sends something: data, acknowledgements or keepalives. TCP_USER_TIMEOUT would
 * not do, since it also gives up a peer that only computes while its receive window is full.
 */
static bool has_been_heard(struct tcp_conn *conn)
{
    struct tcp_info info = {0};
    uint32_t before = conn->segments_seen;

    getsockopt(conn->socket->descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    conn->segments_seen = info.tcpi_segs_in;
    return conn->segments_seen != before || !conn->segments_seen; /* or they are not counted */
}

bool tcp_conns_check_health(struct tcp *tcp)
{
    uint64_t timeout = (uint64_t)tcp->settings->tcp_timeout * MICROSECOND;

    for (struct tcp_conn *conn = tcp->conns; conn && timeout; conn = conn->next) {
        if (!conn->socket || has_been_heard(conn))
            conn->heard_time = tcp->clock;
        else if (tcp->clock - conn->heard_time >= timeout)
            return tcp_fail(tcp, conn->base.rank,
                            "nothing has come from that host for %.0f seconds, which is "
                            "QMP_TCP_TIMEOUT. Most likely it has died, or the network between the "
                            "two is down",
                            (double)timeout / (double)SECOND);
    }
    return true;
}

/* A peer may still be in finalize, and must not take the end of the connection for a death. */
void tcp_conns_destroy(struct tcp *tcp)
{
    static const uint64_t empty_record;

    while (tcp->conns) {
        struct tcp_conn *conn = tcp->conns;

        tcp->conns = conn->next;
        tcp_connector_stop(conn, NULL);
        if (conn->socket && !conn->output)
            send(conn->socket->descriptor, &empty_record, sizeof empty_record, MSG_NOSIGNAL);
        if (conn->socket)
            tcp_socket_close(tcp, conn->socket);
        free(conn->input);
        free(conn->output);
        free(conn);
    }
    list_init(&tcp->readable);
    hash_reset(&tcp->by_rank);
}
