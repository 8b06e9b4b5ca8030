/*
 * A buffer on a GPU, with its two other forms: packed on the device, and staged on the host.
 *
 *     layout  <- kernel ->  packed  <- copies, in fragments ->  host
 *
 * A contiguous layout is its own packed form. All memory is taken at the declaration.
 */
#pragma once

#include "accel/memory.h"

enum { FRAGMENTS_MAX = 16 };

struct staging {
    struct layout layout;
    struct gpu *gpu;
    char *packed;
    struct gpu_memory memory; /* that holds `packed` */
    struct block *packing;    /* with the table of vectors; NULL if contiguous */
    struct block *host;
    struct pack_desc desc;
    uint64_t alignment_bits;
    size_t fragment_bytes;

    /* Of the start that is under way. */
    size_t queued_bytes; /* of the copies */
    size_t fragments_out;
    uint32_t events[FRAGMENTS_MAX];
};

bool staging_create(struct staging *staging, const struct layout *layout,
                    const struct gpu_memory *memory, struct errmsg *err);
void staging_destroy(struct staging *staging);

static inline size_t staging_fragment_count(const struct staging *staging)
{
    return (staging->layout.bytes + staging->fragment_bytes - 1) / staging->fragment_bytes;
}

static inline struct layout staging_layout(const struct staging *staging)
{
    return layout_contiguous(staging->host->data, staging->layout.bytes);
}

static inline void staging_reset(struct staging *staging)
{
    staging->queued_bytes = staging->fragments_out = 0;
}

/* These two are saved up until the next copy or event, and do nothing if it is contiguous. */
void staging_pack(struct staging *staging);
void staging_unpack(struct staging *staging, size_t bytes);

/* Queues all copies to the host, unless they are queued. */
void staging_copy_out(struct staging *staging);

/* How much has arrived there. */
size_t staging_bytes_out(struct staging *staging);

/* Queues the copy to the device of what is new among the first `bytes`. */
void staging_copy_in(struct staging *staging, size_t bytes);
