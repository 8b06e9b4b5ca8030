/* librdmacm's functions, and the IP address by which it reaches our port. */
#pragma once

#include "state.h"

#include <rdma/rdma_cma.h>

#define RDMACM_FUNCTIONS(X)       \
    X(rdma_create_event_channel)  \
    X(rdma_destroy_event_channel) \
    X(rdma_create_id)             \
    X(rdma_destroy_id)            \
    X(rdma_bind_addr)             \
    X(rdma_listen)                \
    X(rdma_get_src_port)          \
    X(rdma_resolve_addr)          \
    X(rdma_resolve_route)         \
    X(rdma_connect)               \
    X(rdma_accept)                \
    X(rdma_reject)                \
    X(rdma_establish)             \
    X(rdma_init_qp_attr)          \
    X(rdma_get_cm_event)          \
    X(rdma_ack_cm_event)

struct rdmacm {
    RDMACM_FUNCTIONS(LIBRARY_POINTER)
    struct rdma_event_channel *channel; /* never blocks */
    struct rdma_cm_id *listener;
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Listens on an address of the interface's port, and enters it in the interface's address. */
bool rdmacm_listen(struct rdmacm *cm, struct verbs *verbs);
void rdmacm_close(struct rdmacm *cm);

/* `tcp_port` is in network order. */
union socket_address socket_address_of(const uint8_t ip[16], uint16_t tcp_port);
