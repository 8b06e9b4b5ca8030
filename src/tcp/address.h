/* Where a rank listens, and in which order a peer tries those places. */
#pragma once

#include "base/errmsg.h"

#include <netinet/in.h>

/* Docker alone makes up to 31 networks. */
enum { TCP_PORTS_MAX = 64 };

struct tcp_port {
    struct in6_addr ip; /* IPv4 is mapped into it */
    uint16_t number;
    uint16_t prefix_bits; /* of the subnet, out of 128 */
};

/* Only the ports that are in use are published. */
struct tcp_address {
    uint64_t job_key[2];
    uint64_t network_stack; /* ranks that share it reach all of each other's ports */
    uint32_t port_count;
    struct tcp_port ports[TCP_PORTS_MAX]; /* on the fastest interfaces first */
};

union tcp_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/*
 * The addresses of the running interfaces that `wanted` names. If that is empty, it takes all but
 * loopback, or else that. The ports have no numbers yet.
 */
bool tcp_address_find(struct tcp_address *own, const char *wanted, struct errmsg *err);

/* Those of the peer's ports that may lead to it, the likeliest first. Returns their number. */
size_t tcp_address_candidates(const struct tcp_address *own, const struct tcp_address *peer,
                              struct tcp_port candidates[TCP_PORTS_MAX]);

union tcp_socket_address tcp_port_to_socket(const struct tcp_port *port);

/* Appends the IP address, and the number if there is one. */
void tcp_port_describe(const struct tcp_port *port, struct errmsg *text);
