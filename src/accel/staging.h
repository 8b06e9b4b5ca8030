/*
 * The pinned memory through which all of a GPU's messages are staged. It has a fixed size, and
 * claims are granted in turn.
 *
 * That cannot deadlock. A block for the way out is claimed only for data that needs nothing more
 * than room on the wire, so those blocks always come back. A block for the way in is claimed only
 * for a message that has been matched, and waits for nothing but one of those.
 */
#pragma once

#include "accel/gpu_copy.h"

#define STAGING_CLAIM_MAX (4 * MIB)

struct staging_claim {
    size_t bytes;
    void (*on_granted)(struct staging_claim *claim);
    struct block *block; /* NULL until then */
    struct list node;
};

/* After devices_begin_sync, and before the GPU's first message. */
bool staging_open(struct device *device, struct errmsg *err);

/* True if it has its block at once; otherwise `on_granted` is called from the progress loop. */
bool staging_claim(struct device *device, bool is_outgoing, struct staging_claim *claim);

/* Gives the block back, or withdraws the claim. It also takes one that is all zeros. */
void staging_release(struct staging_claim *claim);

/* Starts a copy between the claim's block and the buffer, from `offset` on. */
void staging_copy(struct gpu_copy *copy, const struct gpu_buffer *buffer, size_t offset,
                  const struct staging_claim *claim, void (*on_done)(struct gpu_copy *copy));
