/* A datagram queue pair on one port, with all that it needs. It sends and takes probes. */
#pragma once

#include "port.h"

/* Ports of a host differ in few of these bytes, and those are adjacent on both link layers. */
struct __attribute__((packed)) probe_address {
    uint32_t qkey;
    uint16_t pkey;
    uint8_t is_ethernet : 1, is_roce_v2 : 1, needs_grh : 1;
    uint8_t
        ordinal_offset; /* on Ethernet: its index among the host's ports, less that in the offer */
    uint8_t gid[16];    /* on InfiniBand only the prefix, unless the port needs a GRH */
    uint16_t qp_number_low, lid;
    uint8_t qp_number_high;
};

/* 0 if the port could not be opened. */
static inline uint32_t probe_qp_number(struct probe_address address)
{
    return (uint32_t)address.qp_number_high << 16 | address.qp_number_low;
}

struct endpoint {
    const struct ibverbs *api;
    struct port port;
    struct ibv_pd *pd;
    struct ibv_mr *mr;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    uint32_t send_depth, sends_out;
    uint32_t senders;  /* a bit for each index that a probe has carried */
    struct errmsg err; /* once it is set, nothing more is sent */
};

/* Every receive is the same buffer, which nobody reads, and takes the longest datagram. */
enum { ENDPOINT_BUFFER_BYTES = 40 + 4096 };

/* `endpoint_close` follows even if this fails, which leaves errno set. */
bool endpoint_open(struct endpoint *endpoint, const char *name, const struct settings *settings,
                   void *buffer, uint32_t qkey);
void endpoint_close(struct endpoint *endpoint);

/* A probe is empty but for its immediate, the index of its sender's port. */
void endpoint_send(struct endpoint *endpoint, struct ibv_ah *path, const struct probe_address *to,
                   uint32_t index);

/* Takes what has arrived, and waits until all probes have left. */
void endpoint_drain(struct endpoint *endpoint);
