#include "device/staging.h"

#include "base/counters.h"
#include "base/heap.h"
#include "job/hook.h"

/* Enough for about eight long messages each way, at the default length of a fragment. */
static const size_t part_bytes[STAGING_PARTS] = {16 * MIB, 2 * MIB, 14 * MIB};

struct part {
    struct pool blocks;
    struct hook claims; /* that have to wait */
    bool is_outgoing;
};

struct staging {
    struct part parts[STAGING_PARTS];
};

static struct slab records = SLAB_OF(struct block);

static struct part *part_of(const struct block *block)
{
    return container_of(block->pool, struct part, blocks);
}

static bool take(struct part *part, struct staging_claim *claim)
{
    if ((claim->block = pool_take(&part->blocks, block_length_for(claim->bytes, 0))))
        block_align(claim->block, 0);
    return claim->block != NULL;
}

static bool grant(struct hook *hook)
{
    bool moved = false;

    for (; !list_is_empty(&hook->queue); moved = true) {
        struct staging_claim *claim = container_of(hook->queue.next, struct staging_claim, node);

        if (!take(container_of(hook, struct part, claims), claim))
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
    struct segment *segments[STAGING_PARTS];
    size_t count = 0;

    errmsg_set(err, "out of memory");
    while (staging && count < STAGING_PARTS &&
           (segments[count] = device_create_pinned_segment(device, part_bytes[count], err)))
        count++;
    if (count < STAGING_PARTS || !slab_grow(&records)) {
        while (count)
            segment_drop(segments[--count]);
        free(staging);
        return false;
    }
    for (size_t i = 0; i < STAGING_PARTS; i++) {
        staging->parts[i] = (struct part){{&records}, .is_outgoing = i == STAGING_OUT};
        hook_init(&staging->parts[i].claims, grant);
        pool_add_segment(&staging->parts[i].blocks, segments[i], slab_take(&records));
    }
    device->staging = staging;
    return true;
}

bool staging_try(struct device *device, enum staging_part which, struct staging_claim *claim)
{
    struct part *part = &device->staging->parts[which];

    assert(claim->bytes && claim->bytes <= min_size(STAGING_CLAIM_MAX, part_bytes[which]));
    claim->block = NULL;
    list_init(&claim->node);
    return list_is_empty(&part->claims.queue) && take(part, claim);
}

bool staging_claim(struct device *device, enum staging_part which, struct staging_claim *claim)
{
    assert(which != STAGING_EXPECTED);
    if (staging_try(device, which, claim))
        return true;
    hook_enqueue(&device->staging->parts[which].claims, &claim->node);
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
    bool is_outgoing = part_of(claim->block)->is_outgoing;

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
