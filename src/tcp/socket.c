/* Sockets that never block, in the interface's epoll set. */
#include "tcp/state.h"

#include "sys/descriptor.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

bool tcp_fail(struct tcp *tcp, int rank, const char *format, ...)
{
    va_list values;

    if (tcp->has_failed)
        return false;
    tcp->has_failed = true;
    tcp->base.err_rank = rank;
    va_start(values, format);
    vsnprintf(tcp->base.err.text, sizeof tcp->base.err.text, format, values);
    va_end(values);
    return false;
}

/* The kernel's limits. conn.c decides when a peer is dead, so the kernel must not do so first. */
enum { KEEPALIVE_SECONDS_MAX = 32767, KEEPALIVES_MAX = 127, KEEPALIVES_PER_TIMEOUT = 6 };

/* Only when it has to be, since a program that uses select cannot take higher descriptors. */
static bool raise_descriptor_limit(void)
{
    struct rlimit limit;

    return errno == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           limit.rlim_cur < limit.rlim_max &&
           setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0;
}

static void set_option(int descriptor, int level, int name, int value)
{
    setsockopt(descriptor, level, name, &value, sizeof value);
}

/* The kernel handles keepalives, so they also flow while a rank computes or is stopped. */
static void set_options(const struct tcp *tcp, int descriptor)
{
    size_t timeout = (size_t)tcp->settings->tcp_timeout / 1000000;
    int interval =
        (int)min_size(max_size(timeout / KEEPALIVES_PER_TIMEOUT, 1), KEEPALIVE_SECONDS_MAX);

    set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, true);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, interval);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVES_MAX);
    set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, timeout > 0);
    set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, true);
}

static struct tcp_socket *adopt(struct tcp *tcp, int descriptor, const struct tcp_port *port,
                                enum socket_role role)
{
    struct tcp_socket *socket = slab_take(&tcp->sockets);
    struct epoll_event event = {EPOLLIN, {socket}};

    if (socket && epoll_ctl(tcp->base.descriptor, EPOLL_CTL_ADD, descriptor, &event) == 0) {
        *socket = (struct tcp_socket){descriptor, role, *port};
        return socket;
    }
    int error = socket ? errno : ENOMEM;

    if (socket)
        slab_give(&tcp->sockets, socket);
    close(descriptor);
    errno = error;
    return NULL;
}

struct tcp_socket *tcp_socket_create(struct tcp *tcp, const struct tcp_port *port,
                                     enum socket_role role)
{
    unsigned held = standard_streams_hold();
    int descriptor;

    do
        descriptor = socket(tcp_port_to_socket(port).any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    while (descriptor < 0 && raise_descriptor_limit());
    standard_streams_release(held);
    if (descriptor < 0)
        return NULL;
    set_options(tcp, descriptor);
    return adopt(tcp, descriptor, port, role);
}

/* It inherits the listener's options. */
struct tcp_socket *tcp_socket_accept(struct tcp *tcp, const struct tcp_socket *listener)
{
    unsigned held = standard_streams_hold();
    int descriptor;

    do
        descriptor = accept4(listener->descriptor, NULL, NULL, SOCKET_FLAGS);
    while (descriptor < 0 && raise_descriptor_limit());
    standard_streams_release(held);
    return descriptor < 0 ? NULL : adopt(tcp, descriptor, &listener->port, SOCKET_ACCEPTED);
}

void tcp_socket_watch(const struct tcp *tcp, struct tcp_socket *socket, uint32_t events)
{
    epoll_ctl(tcp->base.descriptor, EPOLL_CTL_MOD, socket->descriptor,
              &(struct epoll_event){events, {socket}});
}

/* A child of vfork may have it open too, so closing alone would neither end it nor unwatch it. */
void tcp_socket_close(struct tcp *tcp, struct tcp_socket *socket)
{
    epoll_ctl(tcp->base.descriptor, EPOLL_CTL_DEL, socket->descriptor, NULL);
    shutdown(socket->descriptor, SHUT_RDWR);
    close(socket->descriptor);
    slab_give(&tcp->sockets, socket);
}

enum handshake_status tcp_socket_read_handshake(struct tcp_socket *socket)
{
    ssize_t got = recv(socket->descriptor, (char *)&socket->handshake + socket->handshake_bytes,
                       sizeof socket->handshake - socket->handshake_bytes, 0);

    if (got <= 0)
        return got < 0 && errno == EAGAIN ? HANDSHAKE_PARTIAL : HANDSHAKE_CUT_OFF;
    socket->handshake_bytes += (size_t)got;
    return socket->handshake_bytes == sizeof socket->handshake ? HANDSHAKE_WHOLE
                                                               : HANDSHAKE_PARTIAL;
}

bool tcp_socket_send_handshake(const struct tcp_socket *socket, struct tcp_handshake handshake)
{
    errno = ENOBUFS;
    return send(socket->descriptor, &handshake, sizeof handshake, MSG_NOSIGNAL) == sizeof handshake;
}
