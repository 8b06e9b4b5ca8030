#include "accel/staging.h"

#include "accel/progress.h"
#include "base/clock.h"
#include "base/counters.h"
#include "job/job.h"

static struct pack_vector face_run_of(const struct vector *run, size_t packed_start)
{
    return (struct pack_vector){packed_start, run->offset, run->block,
                                run->count > 1 ? run->stride : 0};
}

/* The staging block has room for the table, and nothing else uses it before the copy is over. */
static void describe_face(struct mirror *mirror, size_t table_offset)
{
    const struct vector *runs = layout_vectors(&mirror->layout);
    struct pack_vector *table = (void *)(mirror->staging->data + table_offset);
    size_t count = layout_vector_count(&mirror->layout);

    mirror->face =
        (struct pack_desc){(uintptr_t)mirror->layout.base, (uintptr_t)mirror->packed,
                           .only_vector = face_run_of(runs, 0),
                           (const void *)(mirror->packed + table_offset), (uint32_t)count};
    for (size_t i = 0, start = 0; i < count; start += runs[i].block * runs[i].count, i++) {
        table[i] = face_run_of(&runs[i], start);
        mirror->alignment_bits |= (mirror->face.base + (uint64_t)table[i].offset) | table[i].block |
                                  (uint64_t)table[i].stride;
    }
    if (count == 1)
        return;
    gpus->copy(mirror->gpu, QUEUE_IN, mirror->packed + table_offset, table, count * sizeof *table);
    for (uint32_t mark = gpus->record_event(mirror->gpu, QUEUE_IN);
         !gpus->query_event(mirror->gpu, QUEUE_IN, mark);)
        gpus->tick(clock_now());
}

static bool prepare_packing(struct mirror *mirror, size_t table_offset, size_t bytes,
                            struct errmsg *err)
{
    if (!gpus->load_kernels(mirror->gpu, err) ||
        !(mirror->packing = device_allocate(mirror->gpu, bytes, 0, err)))
        return false;
    mirror->packed = mirror->packing->data;
    describe_face(mirror, table_offset);
    return gpus->locate(mirror->packed, &mirror->memory, err) == LOCATION_GPU;
}

/* Nearly equal, since a short last one might be too short for an adapter to put on a GPU. */
static size_t piece_bytes_for(size_t bytes)
{
    /* A checksum is made before the first byte leaves. */
    size_t longest = job.settings.checksum ? SIZE_MAX : (size_t)job.settings.gpu_piece;
    size_t count = min_size((bytes - 1) / longest + 1, PIECES_MAX);

    return align_up((bytes - 1) / count + 1, CACHE_LINE);
}

bool mirror_create(struct mirror *mirror, const struct layout *layout,
                   const struct gpu_memory *memory, struct errmsg *err)
{
    size_t bytes = layout->bytes, table_offset = align_up(bytes, sizeof(struct pack_vector));
    bool packs = !layout_is_contiguous(layout);

    device_work.has_begun = true;
    *mirror = (struct mirror){layout_share(layout), memory->gpu, layout_start(layout), *memory,
                              .piece_bytes = piece_bytes_for(bytes)};
    if (packs)
        bytes = table_offset + layout_vector_count(layout) * sizeof(struct pack_vector);
    if ((mirror->staging = device_allocate_staging(mirror->gpu, bytes, err)) &&
        (!packs || prepare_packing(mirror, table_offset, bytes, err)))
        return true;
    mirror_destroy(mirror);
    return false;
}

void mirror_destroy(struct mirror *mirror)
{
    layout_release(&mirror->layout);
    if (mirror->staging)
        device_pool_free(mirror->staging);
    if (mirror->packing)
        device_pool_free(mirror->packing);
}

static void queue_pack(struct mirror *mirror, enum gpu_queue queue, size_t bytes)
{
    if (!mirror->packing || !bytes)
        return;
    mirror->face.bytes = bytes;
    mirror->face.unit = pack_unit(mirror->alignment_bits | bytes);
    mirror->face.unpacks = queue == QUEUE_IN;
    gpus->queue_pack(mirror->gpu, queue, &mirror->face);
}

void mirror_pack(struct mirror *mirror)
{
    queue_pack(mirror, QUEUE_OUT, mirror->layout.bytes);
}

void mirror_unpack(struct mirror *mirror, size_t bytes)
{
    queue_pack(mirror, QUEUE_IN, bytes);
}

void mirror_stage_out(struct mirror *mirror)
{
    for (size_t piece = 0; mirror->queued_bytes < mirror->layout.bytes; piece++) {
        size_t done = mirror->queued_bytes,
               bytes = min_size(mirror->piece_bytes, mirror->layout.bytes - done);

        gpus->copy(mirror->gpu, QUEUE_OUT, mirror->staging->data + done, mirror->packed + done,
                   bytes);
        mirror->marks[piece] = gpus->record_event(mirror->gpu, QUEUE_OUT);
        mirror->queued_bytes += bytes;
        counter_add(COUNTER_GPU_STAGED_BYTES, bytes);
        counter_add(COUNTER_GPU_STAGED_PIECES, 1);
    }
}

size_t mirror_staged_bytes(struct mirror *mirror)
{
    while (mirror->pieces_out * mirror->piece_bytes < mirror->queued_bytes &&
           gpus->query_event(mirror->gpu, QUEUE_OUT, mirror->marks[mirror->pieces_out]))
        mirror->pieces_out++;
    return min_size(mirror->pieces_out * mirror->piece_bytes, mirror->queued_bytes);
}

void mirror_stage_in(struct mirror *mirror, size_t bytes)
{
    size_t done = mirror->queued_bytes;

    if (bytes <= done)
        return;
    gpus->copy(mirror->gpu, QUEUE_IN, mirror->packed + done, mirror->staging->data + done,
               bytes - done);
    mirror->queued_bytes = bytes;
    counter_add(COUNTER_GPU_STAGED_BYTES, bytes - done);
    counter_add(COUNTER_GPU_STAGED_PIECES, 1);
}
