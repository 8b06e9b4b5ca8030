#include "accel/staging.h"

#include "base/counters.h"
#include "base/heap.h"
#include "job/hook.h"

/* For each way. Enough for eight long messages at once, at the default length of a fragment. */
#define STAGING_BYTES (16 * MIB)

struct way {
    struct pool blocks;
    struct hook claims; /* that have to wait */
    bool is_outgoing;
};

struct staging {
    struct way ways[2];
};

static struct slab records = SLAB_OF(struct block);

static struct way *way_of(const struct block *block)
{
    return container_of(block->pool, struct way, blocks);
}

static bool take(struct way *way, struct staging_claim *claim)
{
    if ((claim->block = pool_take(&way->blocks, block_length_for(claim->bytes, 0))))
        block_align(claim->block, 0);
    return claim->block != NULL;
}

static bool grant(struct hook *hook)
{
    bool moved = false;

    for (; !list_is_empty(&hook->queue); moved = true) {
        struct staging_claim *claim = container_of(hook->queue.next, struct staging_claim, node);

        if (!take(container_of(hook, struct way, claims), claim))
            break;
        list_remove(&claim->node);
        claim->on_granted(claim);
    }
    return moved;
}

bool staging_open(struct device *device, struct errmsg *err)
{
    if (device->staging)
        return true;
    if (!gpu_copier_open(device, err))
        return false;
    struct staging *staging = heap_allocate(1, sizeof *staging);
    struct segment *segments[2] = {NULL, NULL};

    errmsg_set(err, "out of memory");
    if (!staging || !(segments[0] = device_create_pinned_segment(device, STAGING_BYTES, err)) ||
        !(segments[1] = device_create_pinned_segment(device, STAGING_BYTES, err)) ||
        !slab_grow(&records)) {
        for (size_t i = 0; i < 2 && segments[i]; i++)
            segment_drop(segments[i]);
        free(staging);
        return false;
    }
    for (size_t i = 0; i < 2; i++) {
        staging->ways[i] = (struct way){{&records}, .is_outgoing = i};
        hook_init(&staging->ways[i].claims, grant);
        pool_add_segment(&staging->ways[i].blocks, segments[i], slab_take(&records));
    }
    device->staging = staging;
    return true;
}

bool staging_claim(struct device *device, bool is_outgoing, struct staging_claim *claim)
{
    struct way *way = &device->staging->ways[is_outgoing];

    assert(claim->bytes && claim->bytes <= STAGING_CLAIM_MAX);
    claim->block = NULL;
    list_init(&claim->node);
    if (list_is_empty(&way->claims.queue) && take(way, claim))
        return true;
    hook_enqueue(&way->claims, &claim->node);
    return false;
}

void staging_release(struct staging_claim *claim)
{
    if (claim->block)
        pool_give(claim->block);
    else if (claim->node.next)
        list_remove(&claim->node);
    claim->block = NULL;
}

void staging_copy(struct gpu_copy *copy, const struct gpu_buffer *buffer, size_t offset,
                  const struct staging_claim *claim, void (*on_done)(struct gpu_copy *copy))
{
    bool is_outgoing = way_of(claim->block)->is_outgoing;

    *copy = (struct gpu_copy){buffer,
                              offset,
                              claim->bytes,
                              claim->block->data,
                              .is_to_buffer = !is_outgoing,
                              is_outgoing ? QUEUE_OUT : QUEUE_IN,
                              on_done};
    gpu_copy_start(copy);
    counter_add(COUNTER_GPU_STAGED_BYTES, claim->bytes);
    counter_add(COUNTER_GPU_STAGED_PIECES, 1);
}
