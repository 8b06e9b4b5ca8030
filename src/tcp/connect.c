/*
 * The active side of connection set-up. Only trying shows which of a peer's addresses leads to it,
 * so all are tried, with staggered starts, as in Happy Eyeballs (RFC 8305). The first authentic
 * reply wins. A silent peer may be computing, so attempts are repeated for as long as it takes.
 */
#include "tcp/state.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/log.h"
#include "sys/random.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

#define ATTEMPT_DELAY (250 * MILLISECOND)
#define FIRST_RETRY (10 * MILLISECOND)
#define RETRY_INTERVAL_MAX (500 * MILLISECOND)

/* Time for the peer's own request to get through, where a firewall refuses only ours. */
#define REFUSAL_TIMEOUT (2 * SECOND)

static void end_attempt(struct tcp *tcp, struct tcp_connector *connector,
                        struct tcp_attempt *attempt, int error)
{
    struct tcp_attempt *next = attempt + 1;

    if (attempt->socket)
        tcp_socket_close(tcp, attempt->socket);
    attempt->socket = NULL;
    attempt->error = error;
    attempt->interval = min_size(max_size(2 * attempt->interval, FIRST_RETRY), RETRY_INTERVAL_MAX);
    attempt->due = tcp->clock + attempt->interval;
    /* An attempt that was reset has most likely lost to the peer's own, on the same interface. */
    if (error != ECONNRESET && next < connector->attempts + connector->attempt_count &&
        !next->interval)
        next->due = tcp->clock;
}

static void send_request_if_connected(struct tcp *tcp, struct tcp_socket *socket)
{
    struct tcp_connector *connector = socket->conn->connector;

    if (tcp_socket_send_handshake(socket,
                                  tcp_handshake_make(HANDSHAKE_REQUEST, tcp->rank, socket->nonce,
                                                     connector->job_key, &socket->port))) {
        socket->role = SOCKET_REQUEST_SENT;
        socket->attempt->error = 0;
        tcp_socket_watch(tcp, socket, EPOLLIN);
    } else if (errno != EAGAIN) {
        end_attempt(tcp, connector, socket->attempt, errno == EPIPE ? ECONNRESET : errno);
    }
}

static bool begin_attempt(struct tcp *tcp, struct tcp_connector *connector,
                          struct tcp_attempt *attempt)
{
    union tcp_socket_address address = tcp_port_to_socket(&attempt->port);
    struct tcp_socket *socket;

    do
        socket = tcp_socket_create(tcp, &attempt->port, SOCKET_CONNECTING);
    while (!socket && tcp_drop_oldest_unverified(tcp));
    if (!socket)
        return tcp_fail(tcp, connector->conn->base.rank, "there is no socket for it: %s%s",
                        strerror(errno), errno == EMFILE ? "; raise ulimit -n" : "");
    attempt->socket = socket;
    socket->attempt = attempt;
    socket->conn = connector->conn;
    socket->nonce = random_number();
    if (connect(socket->descriptor, &address.any, sizeof address) != 0 && errno != EINPROGRESS) {
        end_attempt(tcp, connector, attempt, errno);
        return true;
    }
    tcp_socket_watch(tcp, socket, EPOLLOUT);
    send_request_if_connected(tcp, socket);
    return true;
}

static bool begin_due_attempts(struct tcp *tcp, struct tcp_connector *connector)
{
    for (size_t i = 0; i < connector->attempt_count; i++) {
        struct tcp_attempt *attempt = &connector->attempts[i];

        if (!attempt->socket && tcp->clock >= attempt->due &&
            !begin_attempt(tcp, connector, attempt))
            return false;
    }
    return true;
}

bool tcp_conn_open(struct tcp_conn *conn, const struct tcp_address *peer)
{
    struct tcp *tcp = tcp_of(conn->base.iface);
    struct tcp_connector *connector = conn->connector = heap_allocate(1, sizeof *connector);
    struct tcp_port ports[TCP_PORTS_MAX];

    if (!connector)
        return tcp_fail(tcp, conn->base.rank, "out of memory");
    connector->conn = conn;
    connector->start = connector->refused_since = tcp->clock;
    memcpy(connector->job_key, peer->job_key, sizeof connector->job_key);
    connector->attempt_count = tcp_address_candidates(&tcp->address, peer, ports);
    for (size_t i = 0; i < connector->attempt_count; i++)
        connector->attempts[i] =
            (struct tcp_attempt){ports[i], .due = tcp->clock + i * ATTEMPT_DELAY};
    list_append(&tcp->connectors, &connector->node);
    return begin_due_attempts(tcp, connector);
}

void tcp_on_connecting(struct tcp *tcp, struct tcp_socket *socket)
{
    struct tcp_conn *conn = socket->conn;
    const struct tcp_handshake *reply = &socket->handshake;

    if (socket->role == SOCKET_CONNECTING) {
        send_request_if_connected(tcp, socket);
        return;
    }
    enum handshake_status status = tcp_socket_read_handshake(socket);

    if (status == HANDSHAKE_PARTIAL)
        return;
    if (status == HANDSHAKE_WHOLE &&
        tcp_handshake_is_authentic(reply, HANDSHAKE_REPLY, conn->connector->job_key,
                                   &socket->port) &&
        reply->nonce == socket->nonce && reply->rank == conn->base.rank)
        tcp_conn_established(conn, socket);
    else
        end_attempt(tcp, conn->connector, socket->attempt,
                    status == HANDSHAKE_WHOLE ? EPROTO : ECONNRESET);
}

bool tcp_has_sent_request(const struct tcp_conn *conn)
{
    for (size_t i = 0; conn->connector && i < conn->connector->attempt_count; i++) {
        const struct tcp_socket *socket = conn->connector->attempts[i].socket;

        if (socket && socket->role == SOCKET_REQUEST_SENT)
            return true;
    }
    return false;
}

void tcp_connector_stop(struct tcp_conn *conn, const struct tcp_socket *kept)
{
    struct tcp_connector *connector = conn->connector;

    if (!connector)
        return;
    for (size_t i = 0; i < connector->attempt_count; i++)
        if (connector->attempts[i].socket && connector->attempts[i].socket != kept)
            tcp_socket_close(tcp_of(conn->base.iface), connector->attempts[i].socket);
    list_remove(&connector->node);
    free(connector);
    conn->connector = NULL;
}

/*
 * How long all attempts may keep failing as they do now; 0 for no limit. A rank listens before it
 * publishes its address, and its kernel accepts for it. But while it computes and its listen
 * backlog is full, that kernel drops SYNs silently, so an attempt without any reply proves nothing.
 * Nor does a refusal while another address is unreachable: it may come from another host, even from
 * ours.
 */
static uint64_t refusal_timeout(const struct tcp *tcp, const struct tcp_connector *connector)
{
    uint64_t timeout = REFUSAL_TIMEOUT;

    for (size_t i = 0; i < connector->attempt_count; i++) {
        int error = connector->attempts[i].error;

        if (error == EHOSTUNREACH || error == ENETUNREACH || error == EACCES || error == EINVAL)
            timeout = (uint64_t)tcp->settings->tcp_timeout * MICROSECOND;
        else if (error != ECONNREFUSED)
            return 0;
    }
    return timeout;
}

static struct errmsg describe_attempts(const struct tcp_connector *connector)
{
    struct errmsg text = {""};

    for (size_t i = 0; i < connector->attempt_count; i++) {
        const struct tcp_attempt *attempt = &connector->attempts[i];
        bool has_sent_request = attempt->socket && attempt->socket->role == SOCKET_REQUEST_SENT;

        errmsg_append(&text, "%s", i ? "; " : "");
        tcp_port_describe(&attempt->port, &text);
        errmsg_append(&text, ": %s",
                      attempt->error     ? strerror(attempt->error)
                      : has_sent_request ? "connected, but silent"
                                         : "no reply");
    }
    return text;
}

static bool tick_connector(struct tcp *tcp, struct tcp_connector *connector)
{
    int rank = connector->conn->base.rank, timeout = (int)tcp->settings->connect_timeout;
    uint64_t limit = refusal_timeout(tcp, connector);

    if (!limit)
        connector->refused_since = tcp->clock;
    else if (tcp->clock - connector->refused_since >= limit)
        return tcp_fail(
            tcp, rank,
            "nobody accepts the connection (%s). Most likely the peer has died, no route leads "
            "there, or a firewall is in the way; see QMP_TCP_INTERFACE and QMP_TCP_PORT",
            describe_attempts(connector).text);
    if (tcp->clock - connector->start >= (uint64_t)timeout * SECOND &&
        !tcp->has_warned_of_silence) {
        tcp->has_warned_of_silence = true;
        log_warning("rank %d has not answered a connection request for %d seconds (%s). Unless it "
                    "is busy outside QMP, no route leads there, or a firewall is in the way: see "
                    "QMP_TCP_INTERFACE and QMP_TCP_PORT. Still trying",
                    rank, timeout, describe_attempts(connector).text);
    }
    return begin_due_attempts(tcp, connector);
}

bool tcp_connectors_tick(struct tcp *tcp)
{
    list_for_each(node, &tcp->connectors)
        if (!tick_connector(tcp, container_of(node, struct tcp_connector, node)))
            return false;
    return true;
}
