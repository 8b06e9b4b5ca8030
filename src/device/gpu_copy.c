#include "device/gpu_copy.h"

#include "base/counters.h"
#include "base/heap.h"
#include "base/log.h"
#include "job/hook.h"

#include <qmp.h>

/* A shorter work item costs more in polling and fences than another block gains. */
#define ITEM_BYTES_MIN (32 * KIB)

/* Shorter copies share the write that marks their end. */
#define OWN_EVENT_BYTES (256 * KIB)

/* In pinned memory. Streams write the words, so that seeing a copy end takes no driver call. */
struct shared {
    struct {
        _Alignas(CACHE_LINE) uint32_t word;
    } events[GPU_QUEUES], kicks;
    struct work_queue work;
};

struct copier {
    struct shared *shared;
    uint32_t *claimed;
    struct errmsg no_kernels_reason; /* or "" */

    struct queue {
        struct list copies;
        uint32_t recorded;
        bool has_new_work; /* since its last event */
    } queues[GPU_QUEUES];
    struct pack_batch batch;
    unsigned batch_count;

    struct list posted_copies;
    uint32_t posted, retired; /* work items */
    uint32_t kicks, posted_at_kick;
};

static bool advance(struct hook *self);

/* Its queue has the copies that are still to be issued. */
static struct hook hook = HOOK_AT(hook, advance);
static size_t running;

/* ---- Set-up ---- */

static void copier_init(struct copier *copier, struct shared *shared, uint32_t *claimed)
{
    copier->shared = shared;
    copier->claimed = claimed;
    for (size_t i = 0; i < GPU_QUEUES; i++) {
        list_init(&copier->queues[i].copies);
        shared->events[i].word = copier->queues[i].recorded = FIRST_SERIAL;
    }
    list_init(&copier->posted_copies);
    shared->kicks.word = copier->kicks = FIRST_SERIAL;
    shared->work.posted = copier->posted = copier->retired = copier->posted_at_kick = FIRST_SERIAL;
}

bool gpu_copier_open(struct device *device, struct errmsg *err)
{
    struct block *shared = NULL, *claimed = NULL;
    bool has_queues;

    assert(devices.is_synchronizing);
    if (device->copier)
        return true;
    WITHOUT_LOCK(has_queues = gpus->create_queues(device->gpu, err));
    struct copier *copier = has_queues ? heap_allocate(1, sizeof *copier) : NULL;

    if (has_queues && !copier)
        errmsg_set(err, "out of memory");
    if (!copier || !(shared = device_allocate_pinned(device, sizeof(struct shared), err)) ||
        !(claimed = device_allocate(device, sizeof(uint32_t), 0, err))) {
        device_free(shared);
        free(copier);
        return false;
    }
    copier_init(copier, (void *)shared->data, (void *)claimed->data);
    lock_release();
    gpus->load_kernels(device->gpu, &copier->no_kernels_reason);
    gpus->upload(device->gpu, copier->claimed, &copier->posted, sizeof copier->posted);
    lock_acquire();
    device->copier = copier;
    return true;
}

bool gpu_copier_has_kernels(const struct device *device, struct errmsg *err)
{
    const char *reason = device->copier->no_kernels_reason.text;

    return !reason[0] || errmsg_set(err, "%s", reason);
}

struct serve_params gpu_copier_params(const struct device *device)
{
    return (struct serve_params){&device->copier->shared->work, device->copier->claimed};
}

/* ---- Buffers ---- */

static struct pack_vector describe_vector(struct gpu_buffer *buffer, const struct vector *vector,
                                          size_t packed_start)
{
    struct pack_vector described = {packed_start, vector->offset, vector->block,
                                    vector->count > 1 ? vector->stride : 0};

    buffer->alignment_bits |= buffer->desc.base + (uint64_t)described.offset;
    if (!layout_is_contiguous(&buffer->layout))
        buffer->alignment_bits |= described.block | (uint64_t)described.stride;
    return described;
}

static bool upload_table(struct gpu_buffer *buffer, struct errmsg *err)
{
    const struct vector *vectors = layout_vectors(&buffer->layout);
    size_t count = buffer->desc.vector_count;
    struct pack_vector *table = heap_allocate(count, sizeof *table);

    if (!table)
        return errmsg_set(err, "out of memory");
    for (size_t i = 0, start = 0; i < count; start += vectors[i].block * vectors[i].count, i++)
        table[i] = describe_vector(buffer, &vectors[i], start);
    if ((buffer->table = device_allocate(buffer->device, count * sizeof *table, 0, err))) {
        buffer->desc.vectors = (const void *)buffer->table->data;
        WITHOUT_LOCK(
            gpus->upload(buffer->device->gpu, buffer->table->data, table, count * sizeof *table));
    }
    free(table);
    return buffer->table != NULL;
}

bool gpu_buffer_init(struct gpu_buffer *buffer, const struct layout *layout, struct device *device,
                     struct errmsg *err)
{
    *buffer = (struct gpu_buffer){
        layout_share(layout), device,
        .desc = {(uintptr_t)layout->base, .vector_count = (uint32_t)layout_vector_count(layout)}};
    buffer->desc.only_vector = describe_vector(buffer, layout_vectors(layout), 0);
    if (layout_is_contiguous(layout))
        return true;
    devices_begin_sync();
    bool is_ready = gpu_copier_open(device, err) && gpu_copier_has_kernels(device, err) &&
                    (buffer->desc.vector_count == 1 || upload_table(buffer, err));

    devices_end_sync();
    if (!is_ready)
        layout_release(&buffer->layout);
    return is_ready;
}

void gpu_buffer_release(struct gpu_buffer *buffer)
{
    layout_release(&buffer->layout);
    device_free(buffer->table);
}

/* Of `bytes` from `offset` on, within the copy. */
static struct pack_desc describe(const struct gpu_copy *copy, size_t offset, size_t bytes)
{
    struct pack_desc desc = copy->buffer->desc;

    desc.packed = (uintptr_t)copy->other + offset;
    desc.start = copy->offset + offset;
    desc.bytes = bytes;
    desc.unit = pack_unit(copy->buffer->alignment_bits | desc.packed | desc.start | bytes);
    desc.unpacks = copy->is_to_buffer;
    return desc;
}

static struct gpu_copy *copy_at(const struct list *node)
{
    return container_of(node, struct gpu_copy, node);
}

/* ---- On the library's streams ---- */

static void launch_batch(struct device *device)
{
    struct copier *copier = device->copier;

    if (!copier->batch_count)
        return;
    gpus->pack(device->gpu, QUEUE_KERNELS, &copier->batch, copier->batch_count);
    counter_add(COUNTER_GPU_LAUNCHES, 1);
    copier->batch_count = 0;
}

static void record_event(struct device *device, enum gpu_queue which)
{
    struct queue *queue = &device->copier->queues[which];

    if (which == QUEUE_KERNELS)
        launch_batch(device);
    if (queue->has_new_work)
        gpus->write(device->gpu, which, &device->copier->shared->events[which].word,
                    ++queue->recorded);
    queue->has_new_work = false;
}

static void issue_to_stream(struct gpu_copy *copy)
{
    const struct layout *layout = &copy->buffer->layout;
    struct device *device = copy->buffer->device;
    struct copier *copier = device->copier;
    enum gpu_queue which = layout_is_contiguous(layout) ? copy->queue : QUEUE_KERNELS;
    struct queue *queue = &copier->queues[which];

    list_remove(&copy->node);
    list_append(&queue->copies, &copy->node);
    copy->event = queue->recorded + 1;
    queue->has_new_work = true;
    if (!layout_is_contiguous(layout)) {
        copier->batch.all[copier->batch_count++] = describe(copy, 0, copy->bytes);
        if (copier->batch_count == PACKS_PER_LAUNCH)
            launch_batch(device);
        return;
    }
    char *place = layout_start(layout) + copy->offset, *other = (char *)copy->other;

    gpus->copy(device->gpu, which, copy->is_to_buffer ? place : other,
               copy->is_to_buffer ? other : place, copy->bytes);
    if (copy->bytes >= OWN_EVENT_BYTES)
        record_event(device, which);
}

/* ---- In the work queue ---- */

/* False if there is no room. */
static bool post(struct gpu_copy *copy)
{
    struct copier *copier = copy->buffer->device->copier;
    struct work_queue *work = &copier->shared->work;
    size_t each = align_up(max_size(copy->bytes / SERVE_BLOCKS + 1, ITEM_BYTES_MIN), CACHE_LINE);

    if (copier->posted - copier->retired > WORK_ITEMS - SERVE_BLOCKS)
        return false;
    for (size_t offset = 0; offset < copy->bytes; offset += each, copier->posted++)
        work->items[copier->posted % WORK_ITEMS] = (struct work_item){
            describe(copy, offset, min_size(each, copy->bytes - offset)), copier->posted - 1};
    word_store(&work->posted, copier->posted);
    copy->event = copier->posted;
    list_remove(&copy->node);
    list_append(&copier->posted_copies, &copy->node);
    return true;
}

/* A kernel that is still to run will take all that is posted by then, so one at a time is enough.
 */
static bool needs_kick(const struct copier *copier)
{
    return copier && copier->retired != copier->posted &&
           copier->posted_at_kick != copier->posted &&
           word_has_reached(&copier->shared->kicks.word, copier->kicks);
}

static uint32_t begin_kick(const struct device *device)
{
    struct errmsg err;

    if (!gpu_copier_has_kernels(device, &err))
        fatal(QMP_NOTSUPPORTED, "GPU %s cannot copy while a stream waits: %s", device->gpu->name,
              err.text);
    device->copier->posted_at_kick = device->copier->posted;
    return ++device->copier->kicks;
}

/* It needs no lock. The other two streams may be held by kernels that have yet to begin. */
static void launch_kick(const struct device *device, uint32_t number)
{
    struct serve_params params = gpu_copier_params(device);

    gpus->serve(device->gpu, QUEUE_IN, &params);
    gpus->write(device->gpu, QUEUE_IN, &device->copier->shared->kicks.word, number);
}

void gpu_copies_kick(void)
{
    for (const struct device *device = devices.all; device; device = device->next) {
        if (!needs_kick(device->copier))
            continue;
        uint32_t number = begin_kick(device);

        WITHOUT_LOCK(launch_kick(device, number));
    }
}

/* ---- Progress ---- */

void gpu_copy_start(struct gpu_copy *copy)
{
    assert(copy->bytes && copy->buffer->device->copier);
    running++;
    hook_enqueue(&hook, &copy->node);
}

void gpu_copies_issue(void)
{
    if (!devices_take_work()) {
        while (!list_is_empty(&hook.queue) && post(copy_at(hook.queue.next)))
            continue;
        return;
    }
    if (list_is_empty(&hook.queue))
        return;
    while (!list_is_empty(&hook.queue))
        issue_to_stream(copy_at(hook.queue.next));
    for (struct device *device = devices.all; device; device = device->next) {
        for (enum gpu_queue queue = 0; device->copier && queue < GPU_QUEUES; queue++)
            record_event(device, queue);
    }
}

/* Ends the copies of a list that is in order, as far as `event`. */
static bool end_copies(struct list *copies, uint32_t event)
{
    bool moved = false;

    for (; !list_is_empty(copies) && !serial_before(event, copy_at(copies->next)->event);
         moved = true) {
        struct gpu_copy *copy = copy_at(copies->next);

        list_remove(&copy->node);
        running--;
        copy->on_done(copy);
    }
    return moved;
}

static bool poll_copier(struct copier *copier)
{
    const struct work_item *items = copier->shared->work.items;
    bool moved = false;

    for (size_t i = 0; i < GPU_QUEUES; i++)
        if (!list_is_empty(&copier->queues[i].copies))
            moved |=
                end_copies(&copier->queues[i].copies, word_load(&copier->shared->events[i].word));
    while (copier->retired != copier->posted &&
           word_load(&items[copier->retired % WORK_ITEMS].done) == copier->retired)
        copier->retired++;
    return end_copies(&copier->posted_copies, copier->retired) || moved;
}

static bool advance(struct hook *self)
{
    bool moved = false;

    for (struct device *device = devices.all; device; device = device->next) {
        moved |= device->copier && poll_copier(device->copier);
        /* The last wait has ended, and has left these behind. */
        if (devices_take_work() && needs_kick(device->copier))
            launch_kick(device, begin_kick(device));
    }
    gpu_copies_issue();
    if (running)
        hook_wake(self);
    return moved;
}

bool gpu_copies_are_running(void)
{
    return running > 0;
}
