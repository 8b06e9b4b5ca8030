/* The strict layer's librdmacm. */
#pragma once

#if WITH_RDMACM
#include "mocks.h"

#include <rdma/rdma_cma.h>

#define CM_CALLS(X)      \
    X(rdma_connect)      \
    X(rdma_resolve_addr) \
    X(rdma_get_cm_event) \
    X(rdma_ack_cm_event) \
    X(rdma_destroy_id)

#define CM_MOCK(name) MOCK(name, real_cm_calls.name, strict_##name)
#define CM_MOCKS CM_CALLS(CM_MOCK)

extern struct cm_calls {
    CM_CALLS(LIBRARY_POINTER)
} real_cm_calls;

CM_CALLS(STRICT_REPLACEMENT)
#else
#define CM_MOCKS
#endif
