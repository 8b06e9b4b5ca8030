/* The state that the files of the TCP transport share. */
#pragma once

#include "base/hash.h"
#include "base/list.h"
#include "base/slab.h"
#include "tcp/handshake.h"
#include "tcp/record.h"

enum socket_role {
    SOCKET_LISTENING,
    SOCKET_ACCEPTED, /* the client has not been verified */
    SOCKET_CONNECTING,
    SOCKET_REQUEST_SENT, /* and its reply is awaited */
    SOCKET_CONNECTED,
};

/* A poll may report one that has been closed since, or whose record has been used again. */
struct tcp_socket {
    int descriptor;
    enum socket_role role;
    struct tcp_port port;  /* the listening side's: ours or the peer's */
    struct tcp_conn *conn; /* from SOCKET_CONNECTING on */
    struct tcp_attempt *attempt;
    struct list in_unverified;
    uint64_t nonce;
    struct tcp_handshake handshake; /* the peer's, as far as it has come */
    size_t handshake_bytes;
};

/* The attempts to connect to one of a peer's ports. */
struct tcp_attempt {
    struct tcp_port port;
    struct tcp_socket *socket; /* of the one that is under way, or NULL */
    uint64_t due, interval;
    int error; /* that has ended the last one, or 0 */
};

/* A connection that we have asked for, until it is up. */
struct tcp_connector {
    struct list node;
    struct tcp_conn *conn;
    uint64_t job_key[2];
    uint64_t start, refused_since;
    size_t attempt_count;
    struct tcp_attempt attempts[TCP_PORTS_MAX];
};

struct tcp_conn {
    struct conn base;
    struct tcp_socket *socket; /* while it is up */
    bool has_ended;            /* the peer has finalized, or is about to be found dead */
    bool is_blocked;           /* the socket has not taken all of `output` */
    int write_error;
    struct record_buffer *input, *output; /* only while they hold something */
    struct list in_readable;
    struct tcp_connector *connector;
    uint32_t segments_seen;
    uint64_t heard_time;
    struct hash_node by_rank;
    struct tcp_conn *next;
};

struct tcp {
    struct iface base;    /* its descriptor is the epoll set of all sockets */
    struct list readable; /* connections whose input has whole records, or had at the last poll */
    struct record_buffer *spare_buffers;
    size_t spare_count;
    bool has_failed;

    struct slab sockets;
    struct hash_table by_rank;
    struct tcp_conn *conns;
    struct list connectors;
    struct list unverified; /* oldest first */
    size_t unverified_count;
    struct tcp_socket *listeners[TCP_PORTS_MAX];
    bool has_paused_listeners, has_warned_of_silence;

    /* Timers run only while the rank is in QMP: a peer is not to blame for the time in between. */
    uint64_t clock, last_tick, next_health_check;

    struct tcp_address address;
    const struct settings *settings;
    int rank, size;
};

static inline struct tcp *tcp_of(const struct iface *iface)
{
    return container_of(iface, struct tcp, base);
}

static inline struct tcp_conn *tcp_conn_of(const struct conn *conn)
{
    return container_of(conn, struct tcp_conn, base);
}

/* The first cause stands, and the next poll reports it. Returns false. */
COLD PRINTF_LIKE(3, 4) bool tcp_fail(struct tcp *tcp, int rank, const char *format, ...);

/* ---- socket.c ---- */

/* These two return NULL with errno set. A new socket is watched for input. */
struct tcp_socket *tcp_socket_create(struct tcp *tcp, const struct tcp_port *port,
                                     enum socket_role role);
struct tcp_socket *tcp_socket_accept(struct tcp *tcp, const struct tcp_socket *listener);

void tcp_socket_watch(const struct tcp *tcp, struct tcp_socket *socket, uint32_t events);
void tcp_socket_close(struct tcp *tcp, struct tcp_socket *socket);

enum handshake_status { HANDSHAKE_PARTIAL, HANDSHAKE_WHOLE, HANDSHAKE_CUT_OFF };

/* Reads no further than the peer's handshake. */
enum handshake_status tcp_socket_read_handshake(struct tcp_socket *socket);

/* False, with errno set, unless all of it went. A socket that is connected has room for it. */
bool tcp_socket_send_handshake(const struct tcp_socket *socket, struct tcp_handshake handshake);

/* ---- listen.c ---- */

/* Listens on those ports of the address that can be bound, and fills in their numbers. */
bool tcp_listen(struct tcp *tcp, struct errmsg *err);
void tcp_on_listener(struct tcp *tcp, const struct tcp_socket *listener);
void tcp_on_accepted(struct tcp *tcp, struct tcp_socket *socket);
void tcp_resume_listening(struct tcp *tcp);

/* Closes the oldest socket whose client has not been verified. False if there is none. */
bool tcp_drop_oldest_unverified(struct tcp *tcp);

/* ---- connect.c ---- */

bool tcp_conn_open(struct tcp_conn *conn, const struct tcp_address *peer);
void tcp_on_connecting(struct tcp *tcp, struct tcp_socket *socket);
bool tcp_connectors_tick(struct tcp *tcp);

/* Whether the peer may be replying to a request of ours. */
bool tcp_has_sent_request(const struct tcp_conn *conn);

/* Closes the sockets of all attempts but `kept`, which may be NULL. */
void tcp_connector_stop(struct tcp_conn *conn, const struct tcp_socket *kept);

/* ---- conn.c ---- */

/* Finds the connection to this rank, or makes one that is not up. NULL when out of memory. */
struct tcp_conn *tcp_conn_to(struct tcp *tcp, int rank);
void tcp_conn_established(struct tcp_conn *conn, struct tcp_socket *socket);

/* Fails a connection on which nothing at all has come for QMP_TCP_TIMEOUT. */
bool tcp_conns_check_health(struct tcp *tcp);

/* Tells each peer that this rank has finalized, and closes the connection. */
void tcp_conns_destroy(struct tcp *tcp);

/* ---- stream.c ---- */

/* Allocates enough that an exchange with a few peers needs no more. */
bool tcp_buffers_provide(struct tcp *tcp);
void tcp_buffers_free(struct tcp *tcp);

void *tcp_reserve(struct conn *base, size_t bytes, size_t *room);
void tcp_commit(struct conn *base, size_t bytes);
bool tcp_flush(struct conn *base);
bool tcp_holds_packets(const struct conn *base);

/* For a connection that is up. Returns whether any bytes have moved. */
bool tcp_on_connected(struct tcp_conn *conn, uint32_t events);

/* Lets go of the packets of the last poll. Returns whether more are waiting. */
bool tcp_release_packets(struct tcp *tcp);
int tcp_deliver_packets(struct tcp *tcp, struct event events[EVENTS_PER_POLL]);
