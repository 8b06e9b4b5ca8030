/*
 * Fills packets with frames. Frames share a packet until the next peers_flush, which comes before
 * every return to the program, so a multiple costs one doorbell for each peer.
 */
#pragma once

#include "peer/peer.h"

#include <string.h>

static inline void peer_needs_flush(struct peer *peer)
{
    if (peer->needs_flush)
        return;
    peer->needs_flush = true;
    peer->next_to_flush = peers.to_flush;
    peers.to_flush = peer;
}

static inline void packet_commit(struct peer *peer)
{
    if (!peer->packet)
        return;
    peer->transport->commit(peer->conn, (size_t)(peer->tail - peer->packet));
    peer->packet = NULL;
    peer->joinable_end = NULL;
    peer->room = 0;
}

static inline bool packet_open(struct peer *peer, size_t bytes)
{
    size_t room;

    packet_commit(peer);
    peer->packet = peer->transport->reserve(peer->conn, bytes, &room);
    if (unlikely(!peer->packet))
        return false;
    peer->tail = peer->packet;
    peer->room = room;
    peer_needs_flush(peer);
    return true;
}

/* Writes a frame's head and returns the place for its body, or NULL if the connection is full. */
static ALWAYS_INLINE void *packet_add(struct peer *peer, struct frame head)
{
    size_t bytes = frame_footprint(head.length);

    if (bytes > peer->room && unlikely(!packet_open(peer, bytes)))
        return NULL;
    struct frame *frame = (void *)peer->tail;

    peer->tail += bytes;
    peer->room -= bytes;
    *frame = head;
    return frame + 1;
}

static ALWAYS_INLINE bool packet_add_joinable(struct peer *peer, struct frame head)
{
    struct frame *body = packet_add(peer, head);

    if (unlikely(!body))
        return false;
    peer->joinable = body - 1;
    peer->joinable_end = peer->tail;
    peer->joinable_type = head.type;
    return true;
}

/* Whether the last frame of an open packet is `joinable`, and of this type. */
static inline bool packet_ends_with(const struct peer *peer, enum frame_type type)
{
    return peer->joinable_end && peer->joinable_end == peer->tail && peer->joinable_type == type;
}

/* Those of a halo join up, and so fit the cache line that a peer on this host is polling. */
static inline bool packet_add_fin(struct peer *peer, uint32_t id)
{
    if (!packet_ends_with(peer, FRAME_FIN) || peer->room < 8)
        return packet_add_joinable(peer, (struct frame){FRAME_FIN, .request_id = id});
    struct frame *fin = peer->joinable;
    size_t growth = fin->length % 8 ? 0 : 8;

    memcpy((char *)(fin + 1) + fin->length, &id, sizeof id);
    fin->length = (uint16_t)(fin->length + sizeof id);
    peer->joinable_end = peer->tail += growth;
    peer->room -= growth;
    return true;
}

/* One doorbell for each peer that has been given frames or transfers. */
static ALWAYS_INLINE void peers_flush(void)
{
    while (peers.to_flush) {
        struct peer *peer = peers.to_flush;

        peers.to_flush = peer->next_to_flush;
        peer->needs_flush = false;
        packet_commit(peer);
        if (peer->transport->flush && unlikely(!peer->transport->flush(peer->conn)))
            peer_failed(peer);
    }
}

/* A frame that waits for room. `send` tries again, and returns false if there is still none. */
struct pending {
    struct list node;
    bool (*send)(struct pending *pending);
};

static inline bool peer_has_pending(const struct peer *peer)
{
    return unlikely(!list_is_empty(&peer->queues[PEER_PENDING].queue));
}

void pending_add(struct peer *peer, struct pending *pending, bool (*send)(struct pending *pending));

/* Sends now, or else as soon as there is room and the earlier pending frames have gone. */
static ALWAYS_INLINE void pending_send(struct peer *peer, struct pending *pending,
                                       bool (*send)(struct pending *pending))
{
    if (peer_has_pending(peer) || unlikely(!send(pending)))
        pending_add(peer, pending, send);
}
