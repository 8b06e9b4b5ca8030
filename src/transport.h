/*
 * The interface of a transport.
 *
 * A transport carries opaque packets, reliably and in order, over a connection to one peer. It may
 * also access a peer's registered memory: by `put` and `get`, or by `map`. It knows nothing of
 * requests, matching or communicators, never calls the layers above, and keeps its state in the
 * interface. Those layers serialise all calls, so a transport needs no lock.
 *
 * An operation that fails leaves the cause in the interface's `err`.
 */
#pragma once

#include "base/errmsg.h"
#include "config/settings.h"
#include "ports.h"

enum {
    PORTS_OPEN_MAX = RAILS_MAX + 1,
    GPU_PORTS_MAX = 2, /* that are opened after init; see peer/gpu_rail.h */
    IFACES_MAX = PORTS_OPEN_MAX + GPU_PORTS_MAX + TRANSPORT_CHOICES, /* per rank */
    KEY_BYTES_MAX = 256, /* the most that a peer needs to know to reach a region */
    MAPPINGS_KEPT_MAX = 16,
    EVENTS_PER_POLL = 16, /* room in the array that `poll` fills */
    PACKET_OVERHEAD = 16, /* the header of a packet that is full of payload */
};

struct capabilities {
    /* A multiple of 8. No packet is longer than this plus PACKET_OVERHEAD, on any rank. */
    size_t packet_payload;
    /* The longest packet that `send_short` takes; 0 without it. */
    size_t short_packet;
    /* Up to this length, an eager copy through a packet beats waiting for the peer. */
    size_t eager_bytes;
    /* From this length on, `send_zcopy` beats that copy. SIZE_MAX if it cannot be used. */
    size_t zcopy_bytes;
    /* From this length on, a put beats a get, so a receive sends its CTS unasked. */
    size_t put_bytes;
    /* A put then beats an eager copy too, but so much is copied sooner than a CTS comes. */
    size_t bulk_bytes;
    /* Blocks that are shorter on average are better packed than gathered by `put` or `get`. */
    size_t gather_bytes;
    /* Whether `register_memory` takes private memory, and a fork then does no harm. */
    bool registers_private_memory;
    /* Whether `read` may be tried. */
    bool reads_private_memory;
    /* Whether device memory registers by DMA-BUF; else, whether it needs nvidia-peermem. */
    bool takes_dma_buf, needs_peer_memory;
    /* A shorter transfer may be copied by the CPU, which must not touch device memory. */
    size_t device_bytes_min;
};

/* One rank's interface to one rail of one transport. Transports embed it in their own state. */
struct iface {
    const struct transport *transport;
    struct capabilities capabilities;
    char device[PORT_NAME_BYTES]; /* for messages */
    const void *address;          /* what a peer needs to know to connect */
    size_t address_bytes;
    int descriptor;            /* becomes readable after `arm`; or -1 */
    const char *no_gpu_reason; /* why it is not to be given device memory, or NULL */
    struct errmsg warning; /* advice for a user whose job comes to rely on this interface, or "" */
    struct errmsg err;
    int err_rank;   /* the peer that `err` concerns after a failed poll or tick, or -1 */
    unsigned index; /* assigned by the layers above; below IFACES_MAX */
};

struct conn {
    struct iface *iface;
    int rank;
    bool is_pinging; /* until a poll has found the answer to `ping` */
};

enum memory_kind { MEMORY_HOST, MEMORY_DEVICE };

enum access {
    ACCESS_LOCAL_WRITE = 1, /* local reads are always allowed */
    ACCESS_REMOTE_READ = 2,
    ACCESS_REMOTE_WRITE = 4,
    ACCESS_ALL = 7,
};

struct memory_range {
    char *start;
    size_t bytes;
    enum memory_kind kind;
    int file; /* the id of the shared pages that it is part of, or its DMA-BUF; or -1 */
    uint64_t file_offset;
};

/* Registered memory. A peer names a place in it by the key and an offset from `start`. */
struct region {
    struct iface *iface;
    char *start;
    const void *key;
    uint16_t key_bytes; /* a multiple of 8, and not 0 */
};

struct remote_buffer {
    const void *key;
    size_t key_bytes;
    uint64_t offset;
};

struct packet_head {
    uint64_t words[PACKET_OVERHEAD / 8];
};

enum send_status { SEND_DONE, SEND_AGAIN, SEND_FAILED };

enum direction { DIRECTION_PUT, DIRECTION_GET };

/* A put or get, with its work requests built ahead of time. */
struct transfer;

/* Bytes that are contiguous on both sides. */
struct piece {
    char *start;
    size_t bytes;
    uint64_t remote_offset; /* from that of the remote buffer; it wraps if it is negative */
};

struct transfer_plan {
    const struct region *region;
    enum direction direction;
    void *owner;     /* comes back in the event */
    bool ends_alone; /* its event must not wait for transfers that are started with it */
    size_t bytes;
    size_t piece_count;
    size_t remote_block_count;                /* that the pieces lie in */
    struct piece (*next_piece)(void *pieces); /* called `piece_count` times */
    void *pieces;
};

enum event_type {
    EVENT_PACKET,      /* 8-byte aligned, and valid until the next poll of this interface */
    EVENT_IMMEDIATE,   /* a peer's put has arrived */
    EVENT_TRANSFERRED, /* our own put or get has ended */
    EVENT_ACTIVITY,    /* data is moving, so the caller should not sleep */
};

struct event {
    enum event_type type;
    int rank;
    union {
        struct {
            const void *data;
            size_t bytes;
        } packet;
        uint32_t imm;
        void *owner;
    };
};

struct iface_params {
    const struct settings *settings;
    int rank, size;
    size_t nearby_ranks;   /* at most so many are on this host */
    const char *port;      /* from `ports`, or NULL */
    size_t port_count;     /* how many this rank opens, and shares its limits among */
    bool may_sleep;        /* whether `arm` may be called */
    bool has_native_ports; /* on this host, even if none can be used */
    size_t host_ranks;     /* the best guess at how many are on this host, and share its ports */
    struct iface *lender;  /* for a port beyond `port_count`, whose limits come out of this one's */
};

struct transport {
    const char *name;
    /* Its library may hold back committed packets until a later poll, so a thread has to poll. */
    bool needs_thread;
    /* Its library opens descriptors at any time, so closed standard streams have to stay held. */
    bool opens_descriptors_later;

    const struct port_ops *ports; /* optional */

    struct iface *(*open)(const struct iface_params *params, struct errmsg *err);
    /* Ends every connection. Transfers and regions are released after this, and before `close`. */
    void (*disconnect)(struct iface *iface);
    void (*close)(struct iface *iface);
    /* Optional. In a forked child, closes whatever would make a dead rank seem alive. */
    void (*disown)(struct iface *iface);

    /* Gives the same answer on both sides, so that two ranks agree without talking. */
    bool (*reaches)(struct iface *iface, const void *address);
    /* Never waits for the peer: `reserve` says "try again" until the connection is usable. */
    struct conn *(*connect)(struct iface *iface, int rank, const void *address);

    /* Optional. Called once for a connection that will carry halos, to give it more buffers. */
    void (*promote)(struct conn *conn);

    /*
     * Space for a packet of at least `bytes`, or NULL for "try again after a poll". `*room` is how
     * long it may become. Every reserve is committed before the next flush or poll.
     */
    void *(*reserve)(struct conn *conn, size_t bytes, size_t *room);
    void (*commit)(struct conn *conn, size_t bytes);
    /*
     * Rings the doorbell. Afterwards committed packets arrive without another call of ours; puts
     * and gets that found the queue full go on from `poll`. NULL if commit is enough.
     */
    bool (*flush)(struct conn *conn);
    /*
     * Optional, for a transport whose flush may leave packets behind, as on a full socket. They go
     * on from `poll`, and no request counts as sent while any are held.
     */
    bool (*holds_packets)(const struct conn *conn);

    /*
     * Optional. Reserve, commit and flush in one, for a header and a body, when the connection has
     * been flushed. The body is free again on return.
     */
    enum send_status (*send_short)(struct conn *conn, struct packet_head head, const void *body,
                                   size_t bytes);

    /* Returns the number of events, or -1 if a connection or the interface has failed. */
    int (*poll)(struct iface *iface, struct event events[EVENTS_PER_POLL]);
    /* Slow work such as timers, called about once a millisecond while the rank waits. Optional. */
    bool (*tick)(struct iface *iface, uint64_t now);

    /*
     * Optional, for a progress thread that sleeps. After `arm`, the descriptor becomes readable at
     * the next arrival. One that races with the call may go unannounced, so the first sleep must be
     * short.
     */
    void (*arm)(struct iface *iface);
    /* Optional. False if there is work for a poll that the descriptor will not announce. */
    bool (*is_quiet)(struct iface *iface);

    /* Optional, with all that follows. NULL is no failure: the data then goes in packets. */
    struct region *(*register_memory)(struct iface *iface, const struct memory_range *range,
                                      unsigned access);
    void (*deregister_memory)(struct region *region);

    /*
     * Either these four: `put` and `get` are asynchronous, are not ordered with packets, and start
     * by the next flush. A put moves the whole plan and then delivers `imm` to the target; a get
     * fills the first `bytes` of the plan.
     */
    struct transfer *(*prepare)(struct conn *conn, const struct transfer_plan *plan);
    void (*release)(struct transfer *transfer);
    bool (*put)(struct transfer *transfer, const struct remote_buffer *to, uint32_t imm);
    bool (*get)(struct transfer *transfer, const struct remote_buffer *from, size_t bytes);
    /*
     * Optional. Reserve and commit in one, for a packet whose body is all of a put's plan, in one
     * piece. It ends like a put, whatever the peer does. False for "try again after a poll".
     */
    bool (*send_zcopy)(struct transfer *transfer, struct packet_head head);
    /*
     * Optional, where an adapter finishes puts by itself, so that a start has reason to wait for a
     * CTS. On a flushed connection that is idle, sends what the peer's adapter answers at once.
     */
    bool (*ping)(struct conn *conn);

    /*
     * Or this: where a peer's region is, and how long, until the next `map` on this connection.
     * NULL is no failure.
     */
    char *(*map)(struct conn *conn, const void *key, size_t key_bytes, size_t *region_bytes);
    /* Optional. Keeps what `map` has returned for longer; at most MAPPINGS_KEPT_MAX at once. */
    void (*keep_mapped)(struct conn *conn, const char *region, bool keep);
    /* Optional beside `map`. CMA: copies from any address of the peer. False is no failure. */
    bool (*read)(struct conn *conn, char *to, uint64_t from, size_t bytes);
};
