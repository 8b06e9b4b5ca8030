/* A reliable connection to one rank. Failures end the job. */
#pragma once

#include "port.h"

struct adapter {
    struct ibverbs api;
    struct port port;
    struct settings settings;
    struct ibv_pd *pd;
};

struct connection {
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    uint32_t depth, inline_bytes;
};

/* Both ranks call these. When the first returns, the peer's queue pair is receiving. */
struct connection connection_open(const struct adapter *adapter, int peer, uint32_t depth);
void swap_with(int peer, void *own, void *theirs, size_t bytes);

void connection_close(const struct adapter *adapter, const struct connection *connection);
