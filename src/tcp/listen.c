/*
 * The passive side of connection set-up. Anybody may connect, so nothing here waits for a client,
 * and nothing that one does is a failure. Until it is verified it holds one of a few descriptors.
 */
#include "tcp/state.h"

#include "base/log.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

/* A rank that is turned away for want of room tries again. */
enum { UNVERIFIED_MAX = 32, ACCEPTS_PER_POLL = 8 };

/* Returns NULL with errno set. With the number 0, the kernel chooses. */
static struct tcp_socket *listen_at(struct tcp *tcp, struct tcp_port port)
{
    union tcp_socket_address address = tcp_port_to_socket(&port);
    struct tcp_socket *socket = tcp_socket_create(tcp, &port, SOCKET_LISTENING);
    socklen_t bytes = sizeof address;

    if (!socket)
        return NULL;
    if (bind(socket->descriptor, &address.any, bytes) == 0 &&
        listen(socket->descriptor, SOMAXCONN) == 0 &&
        getsockname(socket->descriptor, &address.any, &bytes) == 0) {
        socket->port.number = ntohs(address.v4.sin_port); /* both families have it there */
        return socket;
    }
    int error = errno;

    tcp_socket_close(tcp, socket);
    errno = error;
    return NULL;
}

static struct tcp_socket *listen_on(struct tcp *tcp, struct tcp_port port)
{
    struct tcp_socket *socket;

    port.number = tcp->settings->tcp_port == SETTING_AUTO ? 0 : (uint16_t)tcp->settings->tcp_port;
    while (!(socket = listen_at(tcp, port)) && errno == EADDRINUSE && port.number &&
           port.number < UINT16_MAX)
        port.number++;
    return socket;
}

/* An IPv6 address that is still being checked for duplicates cannot be bound, and is skipped. */
bool tcp_listen(struct tcp *tcp, struct errmsg *err)
{
    struct tcp_address *address = &tcp->address;
    uint32_t kept = 0;

    for (size_t i = 0; i < address->port_count; i++) {
        if ((tcp->listeners[kept] = listen_on(tcp, address->ports[i]))) {
            address->ports[kept] = tcp->listeners[kept]->port;
            kept++;
            continue;
        }
        int error = errno;

        errmsg_set(err, "it cannot listen at ");
        tcp_port_describe(&address->ports[i], err);
        errmsg_append(err, ": %s", strerror(error));
        if (error != EADDRNOTAVAIL)
            return false;
    }
    address->port_count = kept;
    return kept > 0;
}

static void remove_unverified(struct tcp *tcp, struct tcp_socket *socket)
{
    list_remove(&socket->in_unverified);
    tcp->unverified_count--;
}

bool tcp_drop_oldest_unverified(struct tcp *tcp)
{
    if (!tcp->unverified_count)
        return false;
    struct tcp_socket *oldest =
        container_of(tcp->unverified.next, struct tcp_socket, in_unverified);

    remove_unverified(tcp, oldest);
    tcp_socket_close(tcp, oldest);
    return true;
}

static void watch_listeners(struct tcp *tcp, bool is_paused)
{
    tcp->has_paused_listeners = is_paused;
    for (size_t i = 0; i < tcp->address.port_count; i++)
        tcp_socket_watch(tcp, tcp->listeners[i], is_paused ? 0 : EPOLLIN);
}

void tcp_resume_listening(struct tcp *tcp)
{
    if (tcp->has_paused_listeners)
        watch_listeners(tcp, false);
}

/* Without a descriptor the client has to wait. If this rank needs it, its own connect fails. */
static void pause_listening(struct tcp *tcp, int error)
{
    static bool has_warned;

    if (!has_warned)
        log_warning("a TCP connection has to wait: %s; see ulimit -n", strerror(error));
    has_warned = true;
    watch_listeners(tcp, true);
}

void tcp_on_listener(struct tcp *tcp, const struct tcp_socket *listener)
{
    for (int i = 0; i < ACCEPTS_PER_POLL; i++) {
        struct tcp_socket *socket = tcp_socket_accept(tcp, listener);

        if (!socket) {
            bool is_short = errno == EMFILE || errno == ENFILE || errno == ENOMEM;

            if (is_short && !tcp_drop_oldest_unverified(tcp))
                pause_listening(tcp, errno);
            return;
        }
        list_append(&tcp->unverified, &socket->in_unverified);
        tcp->unverified_count++;
        tcp_on_accepted(tcp, socket);
        if (tcp->unverified_count > UNVERIFIED_MAX)
            tcp_drop_oldest_unverified(tcp);
    }
}

static bool is_from_our_job(const struct tcp *tcp, const struct tcp_socket *socket)
{
    const struct tcp_handshake *request = &socket->handshake;

    if (tcp_handshake_is_authentic(request, HANDSHAKE_REQUEST, tcp->address.job_key,
                                   &socket->port) &&
        request->rank >= 0 && request->rank < tcp->size && request->rank != tcp->rank)
        return true;
    log_detail(1, "TCP has turned away a connection request from another job");
    return false;
}

/*
 * When two requests cross, the lower rank's wins. That rank accepts a request only while it has
 * none outstanding, so the two never settle on different connections.
 */
static bool should_accept(const struct tcp *tcp, const struct tcp_conn *conn)
{
    return !conn->socket && !conn->has_ended &&
           !(tcp->rank < conn->base.rank && tcp_has_sent_request(conn));
}

void tcp_on_accepted(struct tcp *tcp, struct tcp_socket *socket)
{
    enum handshake_status status = tcp_socket_read_handshake(socket);

    if (status == HANDSHAKE_PARTIAL)
        return;
    remove_unverified(tcp, socket);
    struct tcp_conn *conn = status == HANDSHAKE_WHOLE && is_from_our_job(tcp, socket)
                                ? tcp_conn_to(tcp, socket->handshake.rank)
                                : NULL;

    if (conn && should_accept(tcp, conn) &&
        tcp_socket_send_handshake(socket, tcp_handshake_make(HANDSHAKE_REPLY, tcp->rank,
                                                             socket->handshake.nonce,
                                                             tcp->address.job_key, &socket->port)))
        tcp_conn_established(conn, socket);
    else
        tcp_socket_close(tcp, socket);
}
