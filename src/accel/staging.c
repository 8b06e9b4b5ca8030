#include "accel/staging.h"

#include "base/clock.h"
#include "base/counters.h"
#include "job/job.h"

static struct pack_vector pack_vector_of(const struct vector *vector, size_t packed_start)
{
    return (struct pack_vector){packed_start, vector->offset, vector->block,
                                vector->count > 1 ? vector->stride : 0};
}

/* The host block has room for the table, and nothing else uses it before the copy is over. */
static void describe_packing(struct staging *staging, size_t table_offset)
{
    const struct vector *vectors = layout_vectors(&staging->layout);
    struct pack_vector *table = (void *)(staging->host->data + table_offset);
    size_t count = layout_vector_count(&staging->layout);

    staging->desc =
        (struct pack_desc){(uintptr_t)staging->layout.base, (uintptr_t)staging->packed,
                           .only_vector = pack_vector_of(vectors, 0),
                           (const void *)(staging->packed + table_offset), (uint32_t)count};
    for (size_t i = 0, start = 0; i < count; start += vectors[i].block * vectors[i].count, i++) {
        table[i] = pack_vector_of(&vectors[i], start);
        staging->alignment_bits |= (staging->desc.base + (uint64_t)table[i].offset) |
                                   table[i].block | (uint64_t)table[i].stride;
    }
    if (count == 1)
        return;
    gpus->copy(staging->gpu, QUEUE_IN, staging->packed + table_offset, table,
               count * sizeof *table);
    for (uint32_t event = gpus->record_event(staging->gpu, QUEUE_IN);
         !gpus->query_event(staging->gpu, QUEUE_IN, event);)
        gpus->tick(clock_now());
}

static bool prepare_packing(struct staging *staging, size_t table_offset, size_t bytes,
                            struct errmsg *err)
{
    if (!gpus->load_kernels(staging->gpu, err) ||
        !(staging->packing = device_allocate(staging->gpu, bytes, 0, err)))
        return false;
    staging->packed = staging->packing->data;
    describe_packing(staging, table_offset);
    return gpus->locate(staging->packed, &staging->memory, err) == LOCATION_GPU;
}

/* Nearly equal, since a short last one might be too short for an adapter to put on a GPU. */
static size_t fragment_bytes_for(size_t bytes)
{
    /* A checksum is made before the first byte leaves. */
    size_t longest = job.settings.checksum ? SIZE_MAX : (size_t)job.settings.gpu_piece;
    size_t count = min_size((bytes - 1) / longest + 1, FRAGMENTS_MAX);

    return align_up((bytes - 1) / count + 1, CACHE_LINE);
}

bool staging_create(struct staging *staging, const struct layout *layout,
                    const struct gpu_memory *memory, struct errmsg *err)
{
    size_t bytes = layout->bytes, table_offset = align_up(bytes, sizeof(struct pack_vector));
    bool packs = !layout_is_contiguous(layout);

    *staging = (struct staging){layout_share(layout), memory->gpu, layout_start(layout), *memory,
                                .fragment_bytes = fragment_bytes_for(bytes)};
    if (packs)
        bytes = table_offset + layout_vector_count(layout) * sizeof(struct pack_vector);
    if ((staging->host = device_allocate_staging(staging->gpu, bytes, err)) &&
        (!packs || prepare_packing(staging, table_offset, bytes, err)))
        return true;
    staging_destroy(staging);
    return false;
}

void staging_destroy(struct staging *staging)
{
    layout_release(&staging->layout);
    if (staging->host)
        device_pool_free(staging->host);
    if (staging->packing)
        device_pool_free(staging->packing);
}

static void queue_pack(struct staging *staging, enum gpu_queue queue, size_t bytes)
{
    if (!staging->packing || !bytes)
        return;
    staging->desc.bytes = bytes;
    staging->desc.unit = pack_unit(staging->alignment_bits | bytes);
    staging->desc.unpacks = queue == QUEUE_IN;
    gpus->queue_pack(staging->gpu, queue, &staging->desc);
}

void staging_pack(struct staging *staging)
{
    queue_pack(staging, QUEUE_OUT, staging->layout.bytes);
}

void staging_unpack(struct staging *staging, size_t bytes)
{
    queue_pack(staging, QUEUE_IN, bytes);
}

void staging_copy_out(struct staging *staging)
{
    for (size_t fragment = 0; staging->queued_bytes < staging->layout.bytes; fragment++) {
        size_t done = staging->queued_bytes,
               bytes = min_size(staging->fragment_bytes, staging->layout.bytes - done);

        gpus->copy(staging->gpu, QUEUE_OUT, staging->host->data + done, staging->packed + done,
                   bytes);
        staging->events[fragment] = gpus->record_event(staging->gpu, QUEUE_OUT);
        staging->queued_bytes += bytes;
        counter_add(COUNTER_GPU_STAGED_BYTES, bytes);
        counter_add(COUNTER_GPU_STAGED_PIECES, 1);
    }
}

size_t staging_bytes_out(struct staging *staging)
{
    while (staging->fragments_out * staging->fragment_bytes < staging->queued_bytes &&
           gpus->query_event(staging->gpu, QUEUE_OUT, staging->events[staging->fragments_out]))
        staging->fragments_out++;
    return min_size(staging->fragments_out * staging->fragment_bytes, staging->queued_bytes);
}

void staging_copy_in(struct staging *staging, size_t bytes)
{
    size_t done = staging->queued_bytes;

    if (bytes <= done)
        return;
    gpus->copy(staging->gpu, QUEUE_IN, staging->packed + done, staging->host->data + done,
               bytes - done);
    staging->queued_bytes = bytes;
    counter_add(COUNTER_GPU_STAGED_BYTES, bytes - done);
    counter_add(COUNTER_GPU_STAGED_PIECES, 1);
}
