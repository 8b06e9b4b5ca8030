/* The strict layer's ports: what they seem to be, and where they lead. */
#pragma once

#include "mocks.h"

#include <infiniband/verbs.h>
#include <stdbool.h>

#undef ibv_query_port

enum { SMALL_MESSAGE = 20000 };

bool ports_are_infiniband(void);
void ports_adjust_device(struct ibv_context *context, struct ibv_device_attr *limits);
void ports_resolve_path(struct ibv_context *context, struct ibv_ah_attr *path);
void ports_before_datagram(struct ibv_qp *qp, struct ibv_send_wr *datagram);

#define PORT_CALLS(X) X(ibv_query_port)

#define PORT_MOCK(name) MOCK(name, real_port_calls.name, strict_##name)
#define PORT_MOCKS PORT_CALLS(PORT_MOCK)

extern struct port_calls {
    PORT_CALLS(LIBRARY_POINTER)
} real_port_calls;

PORT_CALLS(STRICT_REPLACEMENT)
