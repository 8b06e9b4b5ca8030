/* A rank that this one has talked to: the connection to it, and what is queued for it. */
#pragma once

#include "base/log.h"
#include "dt/copy_tuner.h"
#include "job/hook.h"
#include "peer/wire.h"

/* The work that a peer can be owed. Each queue belongs to the file that its comment names. */
enum peer_queue {
    PEER_PENDING,   /* packet.c: frames that found no room, in order */
    PEER_CREDITS,   /* credit.h: has no items */
    PEER_RTS_DROPS, /* match/unexpected.c */
    PEER_FLUSHING,  /* proto/request.c: requests that end when the transport holds no packets */
    PEER_FRAGMENTS, /* proto/rndv_frag.c */
    PEER_CMA,       /* proto/rndv_cma.c */
    PEER_BUFFERING, /* proto/rndv_buffer.c */
    PEER_QUEUES
};

/* Diagnostics that are printed once for each peer. */
enum peer_note { NOTE_COPIED_TWICE = 1, NOTE_ZERO_COPY = 2, NOTE_STAGED = 4, NOTE_NO_IMPORT = 8 };

enum { CMA_SIZE_CLASSES = 10, PUT_SIZE_CLASSES = 6 };

struct peer {
    /* The packet that is being filled; see packet.h. */
    char *tail;  /* where the next frame goes */
    size_t room; /* after the tail; 0 while no packet is open */
    char *packet;
    struct frame *joinable; /* a frame that later ones of its type can be merged into */
    char *joinable_end;     /* NULL unless it is in the open packet */
    uint8_t joinable_type;
    struct peer *next_to_flush;
    bool needs_flush;

    bool maps;             /* its registered memory is reached by mapping, not by put and get */
    bool may_hold_packets; /* after a flush */
    bool is_promoted;      /* it is a neighbour in some topology, or its handles repeat */
    bool allows_cma;       /* until the kernel has refused it */
    struct conn *conn;
    struct iface *iface; /* and transport, of that connection */
    const struct transport *transport;
    struct comm_peer *last_comm; /* the one that was used last, or NULL */
    struct {
        uint64_t key[2];
        char *start;
        size_t bytes;
        bool has_key; /* only one of two words is kept */
    } last_mapped;

    ptrdiff_t credits;   /* that we may still spend on eager messages; see credit.h */
    size_t owed_credits; /* that we have freed, and not yet returned */
    struct hook queues[PEER_QUEUES];

    /* See proto/channel.h. Positions count all the bytes that have gone through a table. */
    struct {
        char *table; /* of its channels; NULL until handles repeat */
        uint64_t sent, received;
        struct ready_run {
            uint64_t end;
            uint32_t advance, count;
        } run; /* of our last READY */
    } channels;

    uint64_t ping_time; /* the least of so many `pings` */
    unsigned pings;
    unsigned rdma_declarations; /* until it is promoted */

    /* Of its unexpected messages here. */
    size_t held_credits, budget_bytes;
    struct list unindexed_rts;

    /* Which way of copying is the fastest. */
    struct copy_tuner pack_tuner, unpack_tuner, put_tuner;
    struct cma_class {
        uint32_t messages, cma_cost, fragment_cost;
    } cma_classes[CMA_SIZE_CLASSES];
    struct put_class {
        uint32_t receives, gets, sends_since_put, get_cost, put_cost;
        bool has_sends;
    } put_classes[PUT_SIZE_CLASSES];

    /* Its last COLL_CHECK, until this rank has got as far. Without an operation there is none. */
    struct coll_check {
        struct frame frame;
        struct coll_signature signature;
    } coll_check;

    size_t rail_count;
    struct conn *rails[RAILS_MAX]; /* `conn`, and others once a message is to be striped */
    struct gpu_rail *gpu_rail;     /* or NULL */

    int rank;
    char host[HOST_NAME_BYTES];
    int pid;        /* if its process can be watched, else 0 */
    unsigned notes; /* those that have been printed */
    struct peer *next;
};

struct peers {
    struct peer **by_rank; /* only the pages that are used take memory */
    struct peer *to_flush;
    struct peer *all;
    /* The interfaces that have connections, which the progress loop polls on every pass. */
    struct iface *connected[IFACES_MAX];
    size_t connected_count;
};

extern struct peers peers;

bool peers_open(struct errmsg *err);
void peers_close(void);

COLD struct peer *peer_connect(int rank);

/* Connects on first use, without waiting. A rank that cannot be reached ends the job. */
static inline struct peer *peer_of(int rank)
{
    struct peer *peer = peers.by_rank[rank];

    return likely(peer) ? peer : peer_connect(rank);
}

COLD void peer_connect_rails(struct peer *peer);

/* One more connection, whose interface the progress loop polls from now on. */
COLD struct conn *peer_connect_by(int rank, struct iface *iface, const void *address);

/* Gives it the buffers for halos, unless it has them. */
void peer_promote(struct peer *peer);

/* True only the first time. */
COLD bool peer_is_new_note(struct peer *peer, enum peer_note note);

/* Says, once, that messages go in fragments for the reason in the interface's error. */
COLD void peer_note_copies(struct peer *peer);

/* These end the job. The first two report the interface's error; `rank` may be -1. */
COLD _Noreturn void iface_failed(const struct iface *iface, int rank);
COLD _Noreturn void peer_failed(const struct peer *peer);
COLD _Noreturn void protocol_error(const struct peer *peer, const char *what);

static inline const struct capabilities *peer_capabilities(const struct peer *peer)
{
    return &peer->iface->capabilities;
}

static inline void peer_enqueue(struct peer *peer, enum peer_queue queue, struct list *item,
                                bool (*advance)(struct hook *hook))
{
    peer->queues[queue].advance = advance;
    hook_enqueue(&peer->queues[queue], item);
}

/* The peer of one of its queues. */
static inline struct peer *peer_of_queue(struct hook *hook, enum peer_queue queue)
{
    return container_of(hook - queue, struct peer, queues);
}
