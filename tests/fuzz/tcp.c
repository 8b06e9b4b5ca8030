/*
 * The real TCP interface, and a client on loopback that sends the input in pieces. The first byte
 * gives their length, and whether an authentic handshake goes ahead. Without one, nothing may come
 * of it. With one, the packets have to be those of a plain reading of the records.
 */
#include "fuzz.h"
#include "tcp/state.h"

#include <netinet/tcp.h>
#include <unistd.h>

enum { CLIENT = 1 };

static const struct settings settings = {.tcp_interface = "lo", .tcp_port = SETTING_AUTO};

/* The part of the input that is still to come out as packets. */
static const uint8_t *expected, *expected_end;

static bool take_packets(struct iface *iface, bool is_genuine)
{
    struct event events[EVENTS_PER_POLL];
    int count;

    while ((count = tcp_transport.poll(iface, events)) > 0) {
        REQUIRE(is_genuine);
        for (const struct event *event = events; event < events + count; event++) {
            size_t bytes = event->packet.bytes;

            if (event->type == EVENT_ACTIVITY)
                continue;
            REQUIRE(event->rank == CLIENT && bytes && (uintptr_t)event->packet.data % 8 == 0);
            REQUIRE(record_footprint(bytes) <= (size_t)(expected_end - expected));
            REQUIRE(memcmp(expected, &bytes, RECORD_HEADER) == 0);
            REQUIRE(memcmp(expected + RECORD_HEADER, event->packet.data, bytes) == 0);
            expected += record_footprint(bytes);
        }
    }
    REQUIRE(count == 0 || is_genuine);
    return count == 0;
}

/* It closes with a reset, which leaves no port in TIME_WAIT. */
static int connect_to(const struct tcp_port *port)
{
    union tcp_socket_address address = tcp_port_to_socket(port);
    int client = socket(address.any.sa_family, SOCK_STREAM, 0);

    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    REQUIRE(connect(client, &address.any, sizeof address) == 0);
    return client;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct iface *iface;
    struct errmsg err;

    if (!size)
        return 0;
    if (!iface)
        REQUIRE((iface = tcp_transport.open(&(struct iface_params){&settings, 0, 2}, &err)));
    struct tcp *tcp = tcp_of(iface);
    struct tcp_handshake handshake =
        tcp_handshake_make(HANDSHAKE_REQUEST, CLIENT, 0, tcp->address.job_key, tcp->address.ports);
    bool is_genuine = data[0] & 1;
    int client = connect_to(tcp->address.ports);

    expected = data + 1;
    expected_end = data + size;
    if (is_genuine)
        REQUIRE(send(client, &handshake, sizeof handshake, 0) == sizeof handshake);
    bool is_sound = take_packets(iface, is_genuine);

    for (size_t done = 1, piece; done < size && is_sound; done += piece) {
        piece = min_size(size - done, 1 + (size_t)data[0] * data[0] / 32);
        send(client, data + done, piece, MSG_NOSIGNAL);
        is_sound = take_packets(iface, is_genuine);
    }
    close(client);
    take_packets(iface, is_genuine);
    REQUIRE(is_genuine || !tcp->conns);
    tcp_transport.disconnect(iface);
    tcp->has_failed = false;
    return 0;
}
