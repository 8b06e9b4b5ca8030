/*
 * Making calls. Only trying shows which of a peer's addresses leads to it, so they are called one
 * after another without giving any up, as in Happy Eyeballs (RFC 8305). The first genuine answer
 * wins. A peer that is silent may be computing, so calls are repeated for as long as it takes.
 */
#include "tcp/state.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/log.h"
#include "sys/random.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

#define HEAD_START (250 * MILLISECOND)
#define FIRST_RETRY (10 * MILLISECOND)
#define RETRY_INTERVAL_MAX (500 * MILLISECOND)

/* Time for the peer's own call to get through, where a firewall refuses only ours. */
#define REFUSAL_PATIENCE (2 * SECOND)

static void end_attempt(struct tcp *tcp, struct tcp_dialing *dialing, struct tcp_attempt *attempt,
                        int error)
{
    struct tcp_attempt *next = attempt + 1;

    if (attempt->socket)
        tcp_socket_close(tcp, attempt->socket);
    attempt->socket = NULL;
    attempt->error = error;
    attempt->interval = min_size(max_size(2 * attempt->interval, FIRST_RETRY), RETRY_INTERVAL_MAX);
    attempt->due = tcp->clock + attempt->interval;
    /* A call that was hung up on has most likely lost to the peer's own, on the same interface. */
    if (error != ECONNRESET && next < dialing->attempts + dialing->attempt_count && !next->interval)
        next->due = tcp->clock;
}

static void greet_if_connected(struct tcp *tcp, struct tcp_socket *socket)
{
    struct tcp_dialing *dialing = socket->conn->dialing;

    if (tcp_socket_greet(socket, tcp_greeting_make(GREETING_CALL, tcp->rank, socket->nonce,
                                                   dialing->secret, &socket->called))) {
        socket->role = SOCKET_CALLING;
        socket->attempt->error = 0;
        tcp_socket_watch(tcp, socket, EPOLLIN);
    } else if (errno != EAGAIN) {
        end_attempt(tcp, dialing, socket->attempt, errno == EPIPE ? ECONNRESET : errno);
    }
}

static bool begin_attempt(struct tcp *tcp, struct tcp_dialing *dialing, struct tcp_attempt *attempt)
{
    union tcp_socket_address address = tcp_port_to_socket(&attempt->port);
    struct tcp_socket *socket;

    do
        socket = tcp_socket_create(tcp, &attempt->port, SOCKET_DIALING);
    while (!socket && tcp_drop_oldest_caller(tcp));
    if (!socket)
        return tcp_fail(tcp, dialing->conn->base.rank, "there is no socket for it: %s%s",
                        strerror(errno), errno == EMFILE ? "; raise ulimit -n" : "");
    attempt->socket = socket;
    socket->attempt = attempt;
    socket->conn = dialing->conn;
    socket->nonce = random_number();
    if (connect(socket->descriptor, &address.any, sizeof address) != 0 && errno != EINPROGRESS) {
        end_attempt(tcp, dialing, attempt, errno);
        return true;
    }
    tcp_socket_watch(tcp, socket, EPOLLOUT);
    greet_if_connected(tcp, socket);
    return true;
}

static bool begin_due_attempts(struct tcp *tcp, struct tcp_dialing *dialing)
{
    for (size_t i = 0; i < dialing->attempt_count; i++) {
        struct tcp_attempt *attempt = &dialing->attempts[i];

        if (!attempt->socket && tcp->clock >= attempt->due && !begin_attempt(tcp, dialing, attempt))
            return false;
    }
    return true;
}

bool tcp_dial(struct tcp_conn *conn, const struct tcp_address *peer)
{
    struct tcp *tcp = tcp_of(conn->base.iface);
    struct tcp_dialing *dialing = conn->dialing = heap_allocate(1, sizeof *dialing);
    struct tcp_port ports[TCP_PORTS_MAX];

    if (!dialing)
        return tcp_fail(tcp, conn->base.rank, "out of memory");
    dialing->conn = conn;
    dialing->start = dialing->refused_since = tcp->clock;
    memcpy(dialing->secret, peer->secret, sizeof dialing->secret);
    dialing->attempt_count = tcp_address_candidates(&tcp->address, peer, ports);
    for (size_t i = 0; i < dialing->attempt_count; i++)
        dialing->attempts[i] = (struct tcp_attempt){ports[i], .due = tcp->clock + i * HEAD_START};
    list_append(&tcp->dialings, &dialing->node);
    return begin_due_attempts(tcp, dialing);
}

void tcp_on_dialed(struct tcp *tcp, struct tcp_socket *socket)
{
    struct tcp_conn *conn = socket->conn;
    const struct tcp_greeting *answer = &socket->greeting;

    if (socket->role == SOCKET_DIALING) {
        greet_if_connected(tcp, socket);
        return;
    }
    enum greeting_status status = tcp_socket_read_greeting(socket);

    if (status == GREETING_PARTIAL)
        return;
    if (status == GREETING_WHOLE &&
        tcp_greeting_is_genuine(answer, GREETING_ANSWER, conn->dialing->secret, &socket->called) &&
        answer->nonce == socket->nonce && answer->rank == conn->base.rank)
        tcp_conn_come_up(conn, socket);
    else
        end_attempt(tcp, conn->dialing, socket->attempt,
                    status == GREETING_WHOLE ? EPROTO : ECONNRESET);
}

bool tcp_is_calling(const struct tcp_conn *conn)
{
    for (size_t i = 0; conn->dialing && i < conn->dialing->attempt_count; i++) {
        const struct tcp_socket *socket = conn->dialing->attempts[i].socket;

        if (socket && socket->role == SOCKET_CALLING)
            return true;
    }
    return false;
}

void tcp_stop_dialing(struct tcp_conn *conn, const struct tcp_socket *kept)
{
    struct tcp_dialing *dialing = conn->dialing;

    if (!dialing)
        return;
    for (size_t i = 0; i < dialing->attempt_count; i++)
        if (dialing->attempts[i].socket && dialing->attempts[i].socket != kept)
            tcp_socket_close(tcp_of(conn->base.iface), dialing->attempts[i].socket);
    list_remove(&dialing->node);
    free(dialing);
    conn->dialing = NULL;
}

/*
 * How long it may go on like this; 0 for no limit. A rank listens from before it has published its
 * address, and its kernel takes calls for it. But while it computes and its backlog is full, that
 * kernel drops them without a word, so a call that gets no reply at all proves nothing. Nor does a
 * refusal while another address is out of reach: it may come from another host, even from ours.
 */
static uint64_t patience_for(const struct tcp *tcp, const struct tcp_dialing *dialing)
{
    uint64_t patience = REFUSAL_PATIENCE;

    for (size_t i = 0; i < dialing->attempt_count; i++) {
        int error = dialing->attempts[i].error;

        if (error == EHOSTUNREACH || error == ENETUNREACH || error == EACCES || error == EINVAL)
            patience = (uint64_t)tcp->settings->tcp_timeout * MICROSECOND;
        else if (error != ECONNREFUSED)
            return 0;
    }
    return patience;
}

static struct errmsg describe_attempts(const struct tcp_dialing *dialing)
{
    struct errmsg text = {""};

    for (size_t i = 0; i < dialing->attempt_count; i++) {
        const struct tcp_attempt *attempt = &dialing->attempts[i];
        bool is_calling = attempt->socket && attempt->socket->role == SOCKET_CALLING;

        errmsg_append(&text, "%s", i ? "; " : "");
        tcp_port_describe(&attempt->port, &text);
        errmsg_append(&text, ": %s",
                      attempt->error ? strerror(attempt->error)
                      : is_calling   ? "connected, but silent"
                                     : "no reply");
    }
    return text;
}

static bool tick_dialing(struct tcp *tcp, struct tcp_dialing *dialing)
{
    int rank = dialing->conn->base.rank, patience = (int)tcp->settings->verbs_patience;
    uint64_t limit = patience_for(tcp, dialing);

    if (!limit)
        dialing->refused_since = tcp->clock;
    else if (tcp->clock - dialing->refused_since >= limit)
        return tcp_fail(
            tcp, rank,
            "nobody takes the call (%s). Most likely the peer has died, no route leads "
            "there, or a firewall is in the way; see QMP_TCP_INTERFACE and QMP_TCP_PORT",
            describe_attempts(dialing).text);
    if (tcp->clock - dialing->start >= (uint64_t)patience * SECOND && !tcp->has_warned_of_silence) {
        tcp->has_warned_of_silence = true;
        log_warning("rank %d has not answered a connection request for %d seconds (%s). Unless it "
                    "is busy outside QMP, no route leads there, or a firewall is in the way: see "
                    "QMP_TCP_INTERFACE and QMP_TCP_PORT. Still trying",
                    rank, patience, describe_attempts(dialing).text);
    }
    return begin_due_attempts(tcp, dialing);
}

bool tcp_dialings_tick(struct tcp *tcp)
{
    list_for_each(node, &tcp->dialings)
        if (!tick_dialing(tcp, container_of(node, struct tcp_dialing, node)))
            return false;
    return true;
}
