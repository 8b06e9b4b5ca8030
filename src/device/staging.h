/*
 * The pinned memory through which all of a GPU's messages are staged. It has a fixed size, and
 * three parts. Only claims for the first two may wait, and are then granted in turn. That cannot
 * deadlock, since those blocks come back whatever the programs do.
 */
#pragma once

#include "device/gpu_copy.h"

#define STAGING_CLAIM_MAX (4 * MIB)

enum staging_part {
    STAGING_OUT,      /* for data that needs nothing more than room on the wire */
    STAGING_ARRIVED,  /* for data that is on this host, and needs only the GPU */
    STAGING_EXPECTED, /* for data that a sender may be slow to send */
    STAGING_PARTS
};

struct staging_claim {
    size_t bytes;
    void (*on_granted)(struct staging_claim *claim);
    struct block *block; /* NULL until then */
    struct list node;
};

/* After devices_begin_sync, and before the GPU's first message. */
bool staging_open(struct device *device, struct errmsg *err);

/* True if it has its block at once; otherwise `on_granted` is called from the progress loop. */
bool staging_claim(struct device *device, enum staging_part which, struct staging_claim *claim);

/* The same, but a claim that cannot be granted at once is dropped. */
bool staging_try(struct device *device, enum staging_part which, struct staging_claim *claim);

/* Gives the block back, or withdraws the claim. It also takes one that is all zeros. */
void staging_release(struct staging_claim *claim);

/* Starts a copy between the claim's block and the buffer, from `offset` on. */
void staging_copy(struct gpu_copy *copy, const struct gpu_buffer *buffer, size_t offset,
                  const struct staging_claim *claim, void (*on_done)(struct gpu_copy *copy));
