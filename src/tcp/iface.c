/* Opens, polls and closes the TCP interface, and ties the transport's parts together. */
#include "tcp/state.h"

#include "base/clock.h"
#include "base/heap.h"
#include "sys/random.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* A longer gap between two ticks was spent outside the library, or stopped. */
#define CLOCK_STEP_MAX (200 * MILLISECOND)
#define HEALTH_INTERVAL (500 * MILLISECOND)

static void tcp_disconnect(struct iface *iface)
{
    tcp_conns_destroy(tcp_of(iface));
}

static void tcp_close(struct iface *iface)
{
    struct tcp *tcp = tcp_of(iface);

    tcp_conns_destroy(tcp);
    for (uint32_t i = 0; i < slab_capacity(&tcp->sockets); i++) {
        struct tcp_socket *socket = slab_find(&tcp->sockets, i);

        if (socket)
            tcp_socket_close(tcp, socket);
    }
    slab_destroy(&tcp->sockets);
    tcp_buffers_free(tcp);
    if (iface->descriptor >= 0)
        close(iface->descriptor);
    free(tcp);
}

/* Another thread may have been at work, so it follows only pointers that never dangle. */
static void tcp_disown(struct iface *iface)
{
    const struct tcp *tcp = tcp_of(iface);

    for (size_t i = 0; i < tcp->address.port_count; i++)
        close(tcp->listeners[i]->descriptor);
    for (const struct tcp_conn *conn = tcp->conns; conn; conn = conn->next)
        if (conn->socket)
            close(conn->socket->descriptor);
}

static bool start(struct tcp *tcp, struct errmsg *err)
{
    struct tcp_address *address = &tcp->address;
    struct errmsg name = {""};

    if ((tcp->base.descriptor = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return errmsg_set(err, "it cannot watch sockets: %s", strerror(errno));
    if (!tcp_buffers_provide(tcp))
        return errmsg_set(err, "out of memory");
    if (!tcp_address_find(address, tcp->settings->tcp_interface, err) || !tcp_listen(tcp, err))
        return false;
    address->job_key[0] = random_number();
    address->job_key[1] = random_number();
    tcp->base.address = address;
    tcp->base.address_bytes =
        offsetof(struct tcp_address, ports) + address->port_count * sizeof *address->ports;
    for (size_t i = 0; i < address->port_count; i++) {
        errmsg_append(&name, "%s", i ? ", " : "");
        tcp_port_describe(&(struct tcp_port){address->ports[i].ip}, &name);
    }
    snprintf(tcp->base.device, sizeof tcp->base.device, "%.*s%s", PORT_NAME_BYTES - 4, name.text,
             strlen(name.text) > PORT_NAME_BYTES - 4 ? "..." : "");
    return true;
}

static struct iface *tcp_open(const struct iface_params *params, struct errmsg *err)
{
    struct tcp *tcp = heap_allocate(1, sizeof *tcp);

    if (!tcp) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    tcp->base.transport = &tcp_transport;
    tcp->base.capabilities = (struct capabilities){
        .packet_payload = TCP_PACKET_PAYLOAD,
        .eager_bytes = TCP_PACKET_PAYLOAD,
        .put_bytes = SIZE_MAX,
    };
    tcp->base.no_gpu_reason = "TCP carries only host memory";
    tcp->settings = params->settings;
    tcp->rank = params->rank;
    tcp->size = params->size;
    tcp->sockets = (struct slab)SLAB_OF(struct tcp_socket);
    hash_reset(&tcp->by_rank);
    list_init(&tcp->readable);
    list_init(&tcp->connectors);
    list_init(&tcp->unverified);
    if (start(tcp, err))
        return &tcp->base;
    tcp_close(&tcp->base);
    return NULL;
}

static struct tcp_address read_address(const void *published)
{
    struct tcp_address address;

    memcpy(&address, published, offsetof(struct tcp_address, ports));
    address.port_count = (uint32_t)min_size(address.port_count, TCP_PORTS_MAX);
    memcpy(address.ports, (const char *)published + offsetof(struct tcp_address, ports),
           address.port_count * sizeof *address.ports);
    return address;
}

static bool tcp_reaches(struct iface *iface, const void *address)
{
    const struct tcp_address *own = &tcp_of(iface)->address;
    struct tcp_address peer = read_address(address);
    struct tcp_port ports[TCP_PORTS_MAX];

    if (tcp_address_candidates(own, &peer, ports) && tcp_address_candidates(&peer, own, ports))
        return true;
    errmsg_set(&iface->err,
               "no address leads from one host to the other; this one has %s, and "
               "that one",
               iface->device);
    for (size_t i = 0; i < peer.port_count; i++) {
        errmsg_append(&iface->err, "%s", i ? ", " : " ");
        tcp_port_describe(&(struct tcp_port){peer.ports[i].ip}, &iface->err);
    }
    return false;
}

static struct conn *tcp_connect(struct iface *iface, int rank, const void *address)
{
    struct tcp_conn *conn = tcp_conn_to(tcp_of(iface), rank);
    struct tcp_address peer = read_address(address);

    return conn && (conn->socket || conn->has_ended || tcp_conn_open(conn, &peer)) ? &conn->base
                                                                                   : NULL;
}

/* Returns whether a peer's bytes have moved. Those of an unverified client do not count. */
static bool serve_sockets(struct tcp *tcp)
{
    struct epoll_event ready[EVENTS_PER_POLL];
    int count = epoll_wait(tcp->base.descriptor, ready, EVENTS_PER_POLL, 0);
    bool moved = false;

    for (int i = 0; i < count; i++) {
        struct tcp_socket *socket = ready[i].data.ptr;

        if (unlikely(!slab_is_live(&tcp->sockets, socket)))
            continue;
        if (likely(socket->role == SOCKET_CONNECTED))
            moved |= tcp_on_connected(socket->conn, ready[i].events);
        else if (socket->role == SOCKET_LISTENING)
            tcp_on_listener(tcp, socket);
        else if (socket->role == SOCKET_ACCEPTED)
            tcp_on_accepted(tcp, socket);
        else
            tcp_on_connecting(tcp, socket);
    }
    return moved;
}

static int tcp_poll(struct iface *iface, struct event events[EVENTS_PER_POLL])
{
    struct tcp *tcp = tcp_of(iface);
    bool moved = !tcp_release_packets(tcp) && serve_sockets(tcp);
    int count = tcp_deliver_packets(tcp, events);

    if (moved && !count)
        events[count++] = (struct event){EVENT_ACTIVITY, tcp->rank};
    return unlikely(tcp->has_failed) ? -1 : count;
}

static bool tcp_tick(struct iface *iface, uint64_t now)
{
    struct tcp *tcp = tcp_of(iface);

    tcp->clock += min_size(now - tcp->last_tick, CLOCK_STEP_MAX);
    tcp->last_tick = now;
    tcp_resume_listening(tcp);
    if (!tcp_connectors_tick(tcp))
        return false;
    if (tcp->clock < tcp->next_health_check)
        return true;
    tcp->next_health_check = tcp->clock + HEALTH_INTERVAL;
    return tcp_conns_check_health(tcp);
}

/* The epoll set is readable for as long as any socket is ready. */
static void tcp_arm(UNUSED struct iface *iface)
{
}

static bool tcp_is_quiet(struct iface *iface)
{
    const struct tcp *tcp = tcp_of(iface);

    return list_is_empty(&tcp->readable) && list_is_empty(&tcp->connectors) &&
           !tcp->has_paused_listeners;
}

const struct transport tcp_transport = {
    .name = "tcp",
    .open = tcp_open,
    .disconnect = tcp_disconnect,
    .close = tcp_close,
    .disown = tcp_disown,
    .reaches = tcp_reaches,
    .connect = tcp_connect,
    .reserve = tcp_reserve,
    .commit = tcp_commit,
    .flush = tcp_flush,
    .holds_packets = tcp_holds_packets,
    .poll = tcp_poll,
    .tick = tcp_tick,
    .arm = tcp_arm,
    .is_quiet = tcp_is_quiet,
};
