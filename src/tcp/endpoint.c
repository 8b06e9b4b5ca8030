/* Opens, polls and closes the TCP endpoint, and ties the transport's parts together. */
#include "tcp/state.h"
#include "tcp/tcp.h"

#include "base/clock.h"
#include "base/heap.h"
#include "sys/random.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* A longer gap between two calls was spent outside the library, or stopped. */
#define CLOCK_STEP_MAX (200 * MILLISECOND)
#define HEALTH_INTERVAL (500 * MILLISECOND)

bool tcp_fail(struct tcp *tcp, int rank, const char *format, ...)
{
    va_list values;

    if (tcp->has_failed)
        return false;
    tcp->has_failed = true;
    tcp->base.fault_rank = rank;
    va_start(values, format);
    vsnprintf(tcp->base.fault.text, sizeof tcp->base.fault.text, format, values);
    va_end(values);
    return false;
}

static void tcp_disconnect(struct endpoint *endpoint)
{
    tcp_links_destroy(tcp_of(endpoint));
}

static void tcp_close(struct endpoint *endpoint)
{
    struct tcp *tcp = tcp_of(endpoint);

    tcp_links_destroy(tcp);
    for (uint32_t i = 0; i < slab_capacity(&tcp->sockets); i++) {
        struct tcp_socket *socket = slab_find(&tcp->sockets, i);

        if (socket)
            tcp_socket_close(tcp, socket);
    }
    slab_destroy(&tcp->sockets);
    tcp_buffers_free(tcp);
    if (endpoint->descriptor >= 0)
        close(endpoint->descriptor);
    free(tcp);
}

/* Another thread may have been at work, so it follows only pointers that never dangle. */
static void tcp_disown(struct endpoint *endpoint)
{
    const struct tcp *tcp = tcp_of(endpoint);

    for (size_t i = 0; i < tcp->address.port_count; i++)
        close(tcp->listeners[i]->descriptor);
    for (const struct tcp_link *link = tcp->links; link; link = link->next)
        if (link->socket)
            close(link->socket->descriptor);
}

static bool start(struct tcp *tcp, struct fault *fault)
{
    struct tcp_address *address = &tcp->address;
    struct fault name = {""};

    if ((tcp->base.descriptor = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return fault_set(fault, "it cannot watch sockets: %s", strerror(errno));
    if (!tcp_buffers_provide(tcp))
        return fault_set(fault, "out of memory");
    if (!tcp_address_find(address, tcp->settings->tcp_interface, fault) || !tcp_listen(tcp, fault))
        return false;
    address->secret[0] = random_number();
    address->secret[1] = random_number();
    tcp->base.address = address;
    tcp->base.address_bytes =
        offsetof(struct tcp_address, ports) + address->port_count * sizeof *address->ports;
    for (size_t i = 0; i < address->port_count; i++) {
        fault_append(&name, "%s", i ? ", " : "");
        tcp_port_describe(&(struct tcp_port){address->ports[i].ip}, &name);
    }
    snprintf(tcp->base.device, sizeof tcp->base.device, "%.*s%s", PORT_NAME_BYTES - 4, name.text,
             strlen(name.text) > PORT_NAME_BYTES - 4 ? "..." : "");
    return true;
}

static struct endpoint *tcp_open(const struct endpoint_request *request, struct fault *fault)
{
    struct tcp *tcp = heap_allocate(1, sizeof *tcp);

    if (!tcp) {
        fault_set(fault, "out of memory");
        return NULL;
    }
    tcp->base.transport = &tcp_transport;
    tcp->base.capabilities = (struct capabilities){
        .packet_payload = TCP_PACKET_PAYLOAD,
        .eager_bytes = TCP_PACKET_PAYLOAD,
        .push_bytes = SIZE_MAX,
    };
    tcp->base.device_obstacle = "TCP carries only host memory";
    tcp->settings = request->settings;
    tcp->rank = request->rank;
    tcp->size = request->size;
    tcp->sockets = (struct slab)SLAB_OF(struct tcp_socket);
    hash_reset(&tcp->by_rank);
    list_init(&tcp->readable);
    list_init(&tcp->dialings);
    list_init(&tcp->unknown_callers);
    if (start(tcp, fault))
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

static bool tcp_reaches(struct endpoint *endpoint, const void *address)
{
    const struct tcp_address *own = &tcp_of(endpoint)->address;
    struct tcp_address peer = read_address(address);
    struct tcp_port ports[TCP_PORTS_MAX];

    if (tcp_address_candidates(own, &peer, ports) && tcp_address_candidates(&peer, own, ports))
        return true;
    fault_set(&endpoint->fault,
              "no address leads from one host to the other; this one has %s, and "
              "that one",
              endpoint->device);
    for (size_t i = 0; i < peer.port_count; i++) {
        fault_append(&endpoint->fault, "%s", i ? ", " : " ");
        tcp_port_describe(&(struct tcp_port){peer.ports[i].ip}, &endpoint->fault);
    }
    return false;
}

static struct link *tcp_connect(struct endpoint *endpoint, int rank, const void *address)
{
    struct tcp_link *link = tcp_link_to(tcp_of(endpoint), rank);
    struct tcp_address peer = read_address(address);

    return link && (link->socket || link->has_ended || tcp_dial(link, &peer)) ? &link->base : NULL;
}

/* Returns whether a peer's bytes have moved. Those of a stranger do not count. */
static bool serve_sockets(struct tcp *tcp)
{
    struct epoll_event ready[EVENTS_PER_POLL];
    int count = epoll_wait(tcp->base.descriptor, ready, EVENTS_PER_POLL, 0);
    bool moved = false;

    for (int i = 0; i < count; i++) {
        struct tcp_socket *socket = ready[i].data.ptr;

        if (unlikely(!slab_is_live(&tcp->sockets, socket)))
            continue;
        if (likely(socket->role == SOCKET_LINKED))
            moved |= tcp_on_link(socket->link, ready[i].events);
        else if (socket->role == SOCKET_LISTENING)
            tcp_on_listener(tcp, socket);
        else if (socket->role == SOCKET_ACCEPTED)
            tcp_on_caller(tcp, socket);
        else
            tcp_on_dialed(tcp, socket);
    }
    return moved;
}

static int tcp_poll(struct endpoint *endpoint, struct event events[EVENTS_PER_POLL])
{
    struct tcp *tcp = tcp_of(endpoint);
    bool moved = !tcp_release_packets(tcp) && serve_sockets(tcp);
    int count = tcp_deliver_packets(tcp, events);

    if (moved && !count)
        events[count++] = (struct event){EVENT_STIRRED, tcp->rank};
    return unlikely(tcp->has_failed) ? -1 : count;
}

static bool tcp_tend(struct endpoint *endpoint, uint64_t now)
{
    struct tcp *tcp = tcp_of(endpoint);

    tcp->clock += min_size(now - tcp->last_tending, CLOCK_STEP_MAX);
    tcp->last_tending = now;
    tcp_resume_listening(tcp);
    if (!tcp_dialings_tend(tcp))
        return false;
    if (tcp->clock < tcp->next_health_check)
        return true;
    tcp->next_health_check = tcp->clock + HEALTH_INTERVAL;
    return tcp_links_check_health(tcp);
}

/* The epoll set is readable for as long as any socket is ready. */
static void tcp_arm(UNUSED struct endpoint *endpoint)
{
}

static bool tcp_is_quiet(struct endpoint *endpoint)
{
    const struct tcp *tcp = tcp_of(endpoint);

    return list_is_empty(&tcp->readable) && list_is_empty(&tcp->dialings) &&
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
    .tend = tcp_tend,
    .arm = tcp_arm,
    .is_quiet = tcp_is_quiet,
};
