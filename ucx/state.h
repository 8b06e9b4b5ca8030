/*
 * The state that the files of the UCX transport share. UCX's callbacks only note what has happened;
 * the poll that has run them then acts on it.
 */
#pragma once

#include "base/list.h"
#include "base/slab.h"
#include "transport.h"
#include "ucp_api.h"

/* With all headers, a packet fits the 8 KiB that UCX's transports send unfragmented. */
#define PACKET_PAYLOAD (8 * KIB - 128)
#define PACKET_BYTES (PACKET_PAYLOAD + PACKET_OVERHEAD)

enum am_id { ID_PACKET, ID_IMM };

/* UCX tells a receiver neither the sender nor, by any promise, the order. */
struct am_header {
    uint64_t job_key; /* the receiver's; without it, the sender is not of this job */
    int32_t rank;
    uint32_t number; /* a packet's sequence number, or the immediate data */
};

/* Holds a packet on its way out, or any active message that has come in. */
struct bounce_buffer {
    struct list node;
    struct ucx_conn *conn;
    enum event_type type;
    size_t bytes;
    struct am_header header;
    _Alignas(8) char packet[PACKET_BYTES];
};

/* A peer's region, by its number there. */
struct remote_region {
    uint64_t serial; /* 0 if there is none */
    ucp_rkey_h key;
};

struct ucx_conn {
    struct conn base;
    struct ucx *ucx;
    ucp_ep_h ep;      /* NULL while only the peer has connected */
    uint64_t job_key; /* the peer's */
    bool handles_errors;
    struct bounce_buffer *reserved;
    uint32_t next_out, next_in;
    uint32_t sending;         /* packets that UCX has not finished with */
    struct list out_of_order; /* packets that have overtaken another */
    struct remote_region *regions;
    size_t region_count;
    struct ucx_conn *next;
};

struct ucx {
    struct iface base;
    struct ucp_api api;
    ucp_context_h context;
    ucp_worker_h worker;
    struct slab bounces, regions, transfers;
    struct list arrived;   /* bounce buffers for the next events */
    struct list delivered; /* those of the last poll */
    struct list completed; /* transfers whose operations are all over */
    size_t operations;     /* that UCX has yet to call back for */
    bool is_armed, has_failed;

    struct ucx_conn **by_rank; /* only the pages that are used take memory */
    struct ucx_conn *conns;
    struct ucx_address *address;
    uint64_t last_serial;
    size_t lockable_bytes; /* what is left of our share of the memory-lock limit */
    const struct settings *settings;
    int rank, size;
};

struct ucx_address {
    uint64_t host, job_key;
    char worker[];
};

static inline struct ucx *ucx_of(struct iface *iface)
{
    return container_of(iface, struct ucx, base);
}

static inline struct ucx_conn *conn_of(struct conn *conn)
{
    return container_of(conn, struct ucx_conn, base);
}
