/* An RTS or CTS frame: how long a buffer is and, if it can be reached, where and how. */
#pragma once

#include "proto/request.h"

enum rndv_key_type {
    KEY_NONE,    /* the data has to go in fragments */
    KEY_REGION,  /* the transport's, one for each rail; `offset` is in that region */
    KEY_ADDRESS, /* no key; `offset` is where a rank of the same host may read the buffer */
    KEY_UPPER,   /* a layered protocol's own, which the others take for none */
};

enum { RNDV_VECTORS_MAX = 128 };

/* Followed by the keys, and then by the vectors of the layout. */
struct rndv_hdr {
    struct frame frame;
    uint64_t bytes;
    uint64_t offset; /* of the layout's base; it wraps if that lies below the region */
    uint32_t request_id;
    uint8_t key_type;
    uint8_t key_words; /* of 8 bytes, in each */
    uint8_t key_count;
    uint8_t vector_count; /* 0: contiguous */
};

static inline size_t rndv_hdr_key_bytes(const struct rndv_hdr *hdr)
{
    return (size_t)hdr->key_words * 8;
}

static inline size_t rndv_hdr_length(const struct rndv_hdr *hdr)
{
    return sizeof *hdr - sizeof hdr->frame + hdr->key_count * rndv_hdr_key_bytes(hdr) +
           hdr->vector_count * sizeof(struct vector);
}

/* For a frame that has just arrived. A malformed one ends the job. */
static inline const struct rndv_hdr *rndv_hdr_check(struct peer *peer, const struct frame *frame)
{
    const struct rndv_hdr *hdr = (const void *)frame;

    if (unlikely(frame->length < sizeof *hdr - sizeof *frame ||
                 frame->length != rndv_hdr_length(hdr) ||
                 (hdr->key_words && hdr->key_count) !=
                     (hdr->key_type == KEY_REGION || hdr->key_type == KEY_UPPER)))
        protocol_error(peer, "a malformed rendezvous header");
    return hdr;
}

static inline const struct rndv_hdr *rndv_hdr_of(const struct unexpected *unexpected)
{
    return (const void *)unexpected->frame;
}

/* On one rail, from `offset` bytes into a contiguous buffer. */
static inline struct remote_buffer rndv_hdr_buffer(const struct rndv_hdr *hdr, size_t rail,
                                                   size_t offset)
{
    size_t key_bytes = rndv_hdr_key_bytes(hdr);

    return (struct remote_buffer){(const char *)(hdr + 1) + rail * key_bytes, key_bytes,
                                  hdr->offset + offset};
}

static inline const struct vector *rndv_hdr_vectors(const struct rndv_hdr *hdr)
{
    return rndv_hdr_buffer(hdr, hdr->key_count, 0).key;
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

    hdr.frame = added->frame;
    hdr.bytes = request->layout.bytes;
    hdr.request_id = slab_index(request);
    *added = hdr;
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
