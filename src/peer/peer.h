/* A rank that this one has talked to, and the packet that is being filled for it. */
#pragma once

#include "base/list.h"
#include "base/log.h"
#include "coll/signature.h"
#include "dt/copy_tuner.h"
#include "peer/wire.h"
#include "proto/rndv_cma.h"

#include <string.h>

struct peer {
    char *cursor; /* where the next frame goes */
    size_t room;  /* after the cursor; 0 while no packet is open */
    char *packet;
    struct frame *last_done; /* in the open packet, or NULL */
    struct peer *next_dirty;
    bool is_dirty;         /* the next peers_flush has work here */
    bool maps;             /* its registered memory is reached by mapping, not by put and get */
    bool may_hold_packets; /* after a flush */
    bool is_neighbour;     /* in some topology */
    struct conn *conn;
    const struct transport *transport;
    struct channel *channel; /* the one that was used last, or NULL */
    struct {
        uint64_t key[2];
        char *start;
        size_t bytes;
    } window; /* what the connection has mapped last, if its key has two words; else no bytes */

    ptrdiff_t allowance; /* what is left of our eager allowance at this peer */
    size_t refund;       /* what we have freed of its allowance here, and not yet told it */
    size_t parked_allowance, early_bytes; /* what it has parked here: on that, and on the budget */
    struct list fresh_offers;             /* parked since its last plea */

    /* Work that the progress loop owes. While there is any, the peer is among the busy ones. */
    struct list backlog;    /* messages whose next frame found no room */
    struct list streams;    /* sends that are going out in chunks */
    struct list unsent;     /* messages that end when the connection holds no packets */
    struct list absorbable; /* parked offers whose senders have pleaded */
    struct list absorbing;  /* and those of them that are being fetched */
    struct list dismissed;  /* parked offers that no receive can meet any more */
    struct list in_busy;
    struct single_copies single_copies;
    struct copy_tuner pack_gauge, unpack_gauge; /* for chunks */
    struct copy_tuner buffer_gauge;             /* for copies into its buffers */

    bool has_told_path[2], has_refused_mapping; /* of device memory, in the diagnostics */

    bool has_told_of_copies;

    size_t rail_count;
    struct conn *rails[RAILS_MAX]; /* `connection`, and others once a message is to be striped */

    int rank;
    char host[HOST_NAME_BYTES];
    int pid; /* if its process can be watched, else 0 */
    struct declaration declaration;
    struct account *account; /* from the heap, once the ledger has something for it */
    struct peer *next;
};

struct peers {
    struct peer **by_rank; /* only the pages that are used take memory */
    struct peer *dirty;
    struct list busy;
    struct peer *all;
    /* The interfaces that have connections, which the progress loop polls on every pass. */
    struct iface *connected[IFACES_MAX];
    size_t connected_count;
    /* How often a wait may poll just one of them before the next whole turn; see express.h. */
    int express_polls;
    struct peer *next_watched, *dead; /* see vigil.h */
    uint64_t death_time;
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
COLD void peer_note_neighbour(struct peer *peer);

/* In the diagnostics, once: messages take the ring for the reason in the interface's fault. */
COLD void peer_tell_of_copies(struct peer *peer);

/* These end the job. The first two report the interface's fault; `rank` may be -1. */
COLD _Noreturn void iface_failed(const struct iface *iface, int rank);
COLD _Noreturn void peer_failed(const struct peer *peer);
COLD _Noreturn void protocol_error(const struct peer *peer, const char *what);

static inline const struct capabilities *peer_capabilities(const struct peer *peer)
{
    return &peer->conn->iface->capabilities;
}

/* There is work for the progress loop that no poll will announce. */
static inline void peers_need_whole_turn(void)
{
    peers.express_polls = 0;
}

static inline void peer_mark_busy(struct peer *peer)
{
    peers_need_whole_turn();
    if (!list_is_linked(&peer->in_busy))
        list_append(&peers.busy, &peer->in_busy);
}

static inline bool peer_allows(const struct peer *peer, size_t eager_bytes)
{
    return (ptrdiff_t)eager_charge(eager_bytes) <= peer->allowance;
}

static inline bool peer_owes_refund(const struct peer *peer)
{
    return peer->refund >= EAGER_REFUND_STEP;
}

/* An eager message of this peer takes no room here any more. */
static inline void peer_refund(struct peer *peer, size_t bytes)
{
    peer->refund += eager_charge(bytes);
    if (unlikely(peer_owes_refund(peer)))
        peer_mark_busy(peer);
}

static inline void peer_mark_dirty(struct peer *peer)
{
    if (peer->is_dirty)
        return;
    peer->is_dirty = true;
    peer->next_dirty = peers.dirty;
    peers.dirty = peer;
}

static inline void peer_commit_packet(struct peer *peer)
{
    if (!peer->packet)
        return;
    peer->transport->commit(peer->conn, (size_t)(peer->cursor - peer->packet));
    peer->packet = NULL;
    peer->last_done = NULL;
    peer->room = 0;
}

static inline bool peer_open_packet(struct peer *peer, size_t bytes)
{
    size_t room;

    peer_commit_packet(peer);
    peer->packet = peer->transport->reserve(peer->conn, bytes, &room);
    if (unlikely(!peer->packet))
        return false;
    peer->cursor = peer->packet;
    peer->room = room;
    peer_mark_dirty(peer);
    return true;
}

/*
 * Writes a frame's head and returns the place for its body, or NULL if the connection is full.
 * Frames share a packet until the next peers_flush, which comes before every return to the program.
 */
static ALWAYS_INLINE void *peer_add_frame(struct peer *peer, struct frame head)
{
    size_t bytes = frame_footprint(head.length);

    if (bytes > peer->room && unlikely(!peer_open_packet(peer, bytes)))
        return NULL;
    struct frame *frame = (void *)peer->cursor;

    peer->cursor += bytes;
    peer->room -= bytes;
    *frame = head;
    return frame + 1;
}

/* Those of a halo join up, and so fit the line that a peer on this host is watching. */
static inline bool peer_add_done(struct peer *peer, uint32_t token)
{
    struct frame *done = peer->last_done;

    if (!done || (char *)done + frame_footprint(done->length) != peer->cursor || peer->room < 8) {
        done = peer_add_frame(peer, (struct frame){FRAME_DONE, .number = token});
        peer->last_done = done ? done - 1 : NULL;
        return done != NULL;
    }
    size_t growth = done->length % 8 ? 0 : 8;

    memcpy((char *)(done + 1) + done->length, &token, sizeof token);
    done->length += sizeof token;
    peer->cursor += growth;
    peer->room -= growth;
    return true;
}

/* One doorbell for each peer that has been given frames or transfers. */
static ALWAYS_INLINE void peers_flush(void)
{
    while (peers.dirty) {
        struct peer *peer = peers.dirty;

        peers.dirty = peer->next_dirty;
        peer->is_dirty = false;
        peer_commit_packet(peer);
        if (peer->transport->flush && unlikely(!peer->transport->flush(peer->conn)))
            peer_failed(peer);
    }
}
