/* Reads and writes the RTS and CTS frames, whose format is in peer/wire.h. */
#pragma once

#include "proto/request.h"

static inline size_t rndv_hdr_key_bytes(const struct rndv_hdr *hdr)
{
    return (size_t)hdr->key_words * 8;
}

static inline size_t rndv_hdr_length(const struct rndv_hdr *hdr)
{
    return sizeof *hdr - sizeof hdr->frame + hdr->key_count * rndv_hdr_key_bytes(hdr) +
           hdr->vector_count * sizeof(struct vector);
}

static inline bool rndv_hdr_has_key(const struct rndv_hdr *hdr)
{
    return hdr->key_type >= KEY_REGION;
}

/* For a frame that has just arrived. A malformed one ends the job. */
static inline const struct rndv_hdr *rndv_hdr_check(struct peer *peer, const struct frame *frame)
{
    const struct rndv_hdr *hdr = (const void *)frame;

    if (unlikely(frame->length < sizeof *hdr - sizeof *frame ||
                 frame->length != rndv_hdr_length(hdr) ||
                 (hdr->key_words && hdr->key_count) != rndv_hdr_has_key(hdr)))
        protocol_error(peer, "a malformed rendezvous header");
    return hdr;
}

static inline bool rndv_hdr_is_on_gpu(const struct rndv_hdr *hdr)
{
    return hdr->key_type >= KEY_GPU_REGION;
}

/* On the peer's ordinary rails. */
static inline bool rndv_hdr_has_region(const struct rndv_hdr *hdr)
{
    return hdr->key_type == KEY_REGION || hdr->key_type == KEY_GPU_REGION;
}

static inline struct remote_buffer rndv_hdr_buffer(const struct rndv_hdr *hdr, size_t rail)
{
    size_t key_bytes = rndv_hdr_key_bytes(hdr);

    return (struct remote_buffer){(const char *)(hdr + 1) + rail * key_bytes, key_bytes,
                                  hdr->offset};
}

static inline const struct vector *rndv_hdr_vectors(const struct rndv_hdr *hdr)
{
    return rndv_hdr_buffer(hdr, hdr->key_count).key;
}

/*
 * Adds the frame, with what `hdr` says of the buffer and with the first key. Returns the place for
 * the rest, or NULL if the connection is full.
 */
static ALWAYS_INLINE char *rndv_hdr_add(struct request *request, enum frame_type type,
                                        struct rndv_hdr hdr, const void *key)
{
    struct frame *body = packet_add(
        request->peer, (struct frame){(uint8_t)type, .coll_op = request->coll_op,
                                      .length = (uint16_t)rndv_hdr_length(&hdr),
                                      .seq = request->match.seq, .match_id = request->queue->id});

    if (unlikely(!body))
        return NULL;
    struct rndv_hdr *added = (void *)(body - 1);

    request->channel.bytes = (uint32_t)(sizeof hdr.frame + rndv_hdr_length(&hdr));
    /* Field by field: reading back the frame's head would wait for the peer's cache line. */
    added->bytes = request->layout.bytes;
    added->offset = hdr.offset;
    added->request_id = slab_index(request);
    added->key_type = hdr.key_type;
    added->key_words = hdr.key_words;
    added->key_count = hdr.key_count;
    added->vector_count = hdr.vector_count;
    copy_bytes((char *)(added + 1), key, rndv_hdr_key_bytes(&hdr));
    return (char *)(added + 1) + rndv_hdr_key_bytes(&hdr);
}

/* What describes a contiguous buffer at `start`, in one region. */
static inline struct rndv_hdr rndv_hdr_for(const struct region *region, const char *start)
{
    return (struct rndv_hdr){.offset = (uintptr_t)start - (uintptr_t)region->start,
                             .key_type = KEY_REGION,
                             .key_words = (uint8_t)(region->key_bytes / 8),
                             .key_count = 1};
}
