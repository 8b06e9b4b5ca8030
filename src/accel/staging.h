/*
 * A buffer on a GPU, with its two other forms: packed on the device, and staged on the host.
 *
 *     layout  <- kernel ->  packed  <- copies, in pieces ->  staging
 *
 * A contiguous layout is its own packed form. All memory is taken when the mirror is made.
 */
#pragma once

#include "accel/memory.h"

enum { PIECES_MAX = 16 };

struct mirror {
    struct layout layout;
    struct gpu *gpu;
    char *packed;
    struct gpu_memory memory; /* that holds `packed` */
    struct block *packing;    /* with the table of runs; NULL if contiguous */
    struct block *staging;
    struct pack_desc face;
    uint64_t alignment_bits;
    size_t piece_bytes;

    /* The run that is under way. */
    size_t queued_bytes; /* of the copies */
    size_t pieces_out;
    uint32_t marks[PIECES_MAX];
};

bool mirror_create(struct mirror *mirror, const struct layout *layout,
                   const struct gpu_memory *memory, struct errmsg *err);
void mirror_destroy(struct mirror *mirror);

static inline size_t mirror_piece_count(const struct mirror *mirror)
{
    return (mirror->layout.bytes + mirror->piece_bytes - 1) / mirror->piece_bytes;
}

static inline void mirror_reset(struct mirror *mirror)
{
    mirror->queued_bytes = mirror->pieces_out = 0;
}

/* These two are saved up until the queue's next copy or mark, and do nothing if it is contiguous.
 */
void mirror_pack(struct mirror *mirror);
void mirror_unpack(struct mirror *mirror, size_t bytes);

/* Queues all copies to the host, unless they are queued. */
void mirror_stage_out(struct mirror *mirror);

/* How much has arrived there. */
size_t mirror_staged_bytes(struct mirror *mirror);

/* Queues the copy to the device of what is new among the first `bytes`. */
void mirror_stage_in(struct mirror *mirror, size_t bytes);
