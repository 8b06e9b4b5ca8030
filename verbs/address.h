/* What a peer has to know of an interface, and whether two interfaces can be connected. */
#pragma once

#include "port.h"
#include "transport.h"

struct verbs_address {
    uint64_t job_key; /* a request that does not repeat it comes from another job */
    struct port_address port;
    uint32_t datagram_qp, qkey;
    uint16_t tcp_port; /* with `ip`, where librdmacm listens */
    uint8_t ip[16];    /* IPv6, or IPv4 mapped into it */
};

uint32_t random_qkey(void);

/* All but the part of the set-up method. */
void address_init(struct verbs_address *address, const struct port *port);

/* Gives the interface the form of its address that goes through the launcher. */
void address_publish(struct iface *iface);
struct verbs_address address_unpack(const void *published);

bool address_reaches(struct iface *iface, const void *address);
