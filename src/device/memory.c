#include "device/memory.h"

#include "base/counters.h"
#include "base/heap.h"
#include "job/job.h"
#include "mem/numa.h"
#include "wireup/host.h"

#include <qmp.h>
#include <sys/mman.h>
#include <unistd.h>

/* Of a longer table, only so many are looked up: they nearly always lie in one allocation. */
enum { VECTORS_CHECKED_MAX = 128 };

static struct segment *retired;
static bool has_freed_blocks;

/* ---- Where memory is ---- */

static bool lies_with(const char *address, enum location location, const struct gpu_memory *first)
{
    struct gpu_memory memory;
    struct errmsg ignored;

    if (location == LOCATION_GPU && (uintptr_t)address - (uintptr_t)first->start < first->bytes)
        return true;
    return gpus->locate(address, &memory, &ignored) == location &&
           (location == LOCATION_HOST || memory.gpu == first->gpu);
}

static uintptr_t first_break;

__attribute__((constructor)) static void note_first_break(void)
{
    first_break = (uintptr_t)sbrk(0);
}

/* No system call, and much quicker than looking for the driver, or asking it. */
static bool is_in_heap(const char *address)
{
    return (uintptr_t)address >= first_break && (uintptr_t)address < (uintptr_t)sbrk(0);
}

/* Without the lock. */
static enum location ask_driver(const struct layout *layout, struct gpu_memory *memory,
                                struct errmsg *err)
{
    const struct vector *vectors = layout_vectors(layout);
    const char *first = address_at(layout->base, vectors[0].offset);
    enum location location = gpus->locate(first, memory, err);
    size_t count = layout_vector_count(layout), step = count / VECTORS_CHECKED_MAX + 1;

    if (location == LOCATION_UNUSABLE || (location == LOCATION_HOST && count == 1))
        return location;
    for (size_t i = (count - 1) % step; i < count; i += step) {
        const struct vector *vector = &vectors[i];
        ptrdiff_t last = vector->offset + (ptrdiff_t)(vector->count - 1) * vector->stride +
                         (ptrdiff_t)vector->block - 1;

        if (!lies_with(address_at(layout->base, last), location, memory)) {
            errmsg_set(err, "the buffer is partly on a GPU, and partly elsewhere or past the end "
                            "of its allocation");
            return LOCATION_UNUSABLE;
        }
    }
    return location;
}

/* A reset takes a GPU's memory from under its pool, and the addresses are then used again. */
static bool is_stale(const struct segment *segment, enum location location,
                     const struct gpu_memory *memory)
{
    return location == LOCATION_HOST ||
           (location == LOCATION_GPU && segment->source != &device_of(memory->gpu)->on_gpu.source);
}

enum location device_locate_slowly(const struct layout *layout, struct gpu_memory *memory,
                                   struct errmsg *err)
{
    const char *first = address_at(layout->base, layout_vectors(layout)[0].offset);
    struct segment *segment = segment_containing(first, 1);
    bool is_on_host = segment ? segment->range.kind == MEMORY_HOST : is_in_heap(first);
    enum location location;

    if ((is_on_host && !layout->table) || likely(!gpus->is_in_use()))
        return LOCATION_HOST;
    WITHOUT_LOCK(location = ask_driver(layout, memory, err));
    segment = segment_containing(first, 1);
    if (segment && segment->range.kind == MEMORY_DEVICE && is_stale(segment, location, memory))
        segment_unlist(segment);
    return location;
}

/* ---- The pools ---- */

static struct device *owner_of(struct memory_source *source)
{
    return source->kind == MEMORY_DEVICE ? container_of(source, struct device, on_gpu.source)
                                         : container_of(source, struct device, pinned.source);
}

static bool acquire_on_gpu(struct memory_source *source, struct memory_range *range)
{
    struct device *device = owner_of(source);

    assert(devices.is_synchronizing);
    WITHOUT_LOCK(range->start = gpus->allocate(device->gpu, range->bytes, &device->err));
    return range->start != NULL;
}

/* The pages would otherwise stay for as long as a peer has them mapped. */
static void unmap_shared(const struct memory_range *range)
{
    madvise(range->start, range->bytes, MADV_REMOVE);
    munmap(range->start, range->bytes);
}

static bool pin_shared(struct device *device, struct memory_range *range)
{
    static bool has_warned;
    bool is_pinned;
    int id;

    if (!(range->start = shared_pages_create(range->bytes, &id)))
        return false;
    numa_place(range->start, range->bytes);
    shared_pages_make_huge(range->start, range->bytes);
    WITHOUT_LOCK(is_pinned = gpus->pin(device->gpu, range->start, range->bytes, &device->err));
    if (is_pinned) {
        range->file = id;
        return true;
    }
    unmap_shared(range);
    if (!has_warned)
        log_warning("staging within a host is slower: %s", device->err.text);
    has_warned = true;
    return false;
}

/* The driver's own pinned memory serves too, but a neighbour cannot map it. */
static bool acquire_pinned(struct memory_source *source, struct memory_range *range)
{
    struct device *device = owner_of(source);

    assert(devices.is_synchronizing);
    if (!pin_shared(device, range))
        WITHOUT_LOCK(range->start = gpus->allocate_pinned(device->gpu, range->bytes, &device->err));
    counter_add(COUNTER_GPU_PINNED_BYTES, range->start ? range->bytes : 0);
    return range->start != NULL;
}

static void retire(struct segment *segment)
{
    segment->next_retired = retired;
    retired = segment;
}

struct device *device_of(struct gpu *gpu)
{
    if (likely(gpu->device))
        return gpu->device;
    struct device *device = heap_allocate(1, sizeof *device);

    if (!device)
        fatal(QMP_NOMEM_ERR, "out of memory for the record of GPU %s", gpu->name);
    device->gpu = gpu;
    device_pool_init(&device->on_gpu,
                     (struct memory_source){MEMORY_DEVICE, acquire_on_gpu, retire});
    device_pool_init(&device->pinned, (struct memory_source){MEMORY_HOST, acquire_pinned, retire});
    device->next = devices.all;
    job.uses_gpus = true;
    lock_end_bypass();
    return gpu->device = devices.all = device;
}

static void *explain(void *result, const struct device *device, size_t bytes, const char *kind,
                     struct errmsg *err)
{
    if (!result)
        errmsg_set(err, "%zu bytes %s cannot be had: %s", bytes, kind, device->err.text);
    return result;
}

struct block *device_allocate(struct device *device, size_t bytes, size_t alignment,
                              struct errmsg *err)
{
    errmsg_set(&device->err, "out of memory");
    return explain(device_pool_allocate(&device->on_gpu, bytes, alignment), device, bytes,
                   "on the GPU", err);
}

struct block *device_allocate_pinned(struct device *device, size_t bytes, struct errmsg *err)
{
    errmsg_set(&device->err, "out of memory");
    return explain(device_pool_allocate(&device->pinned, bytes, 0), device, bytes,
                   "of pinned memory", err);
}

struct segment *device_create_pinned_segment(struct device *device, size_t bytes,
                                             struct errmsg *err)
{
    errmsg_set(&device->err, "out of memory");
    return explain(segment_create(bytes, &device->pinned.source), device, bytes, "of pinned memory",
                   err);
}

void device_free(struct block *block)
{
    if (!block)
        return;
    device_pool_free(block);
    has_freed_blocks = true;
}

bool devices_have_garbage(void)
{
    return has_freed_blocks || retired;
}

struct segment *devices_take_garbage(void)
{
    for (struct device *each = devices.all; has_freed_blocks && each; each = each->next) {
        device_pool_trim(&each->on_gpu);
        device_pool_trim(&each->pinned);
    }
    has_freed_blocks = false;
    struct segment *segment = retired;

    if (segment)
        retired = segment->next_retired;
    return segment;
}

void device_release(struct segment *segment)
{
    struct gpu *gpu = owner_of(segment->source)->gpu;
    struct memory_range range = segment->range;

    assert(devices.is_synchronizing);
    free(segment);
    if (range.kind == MEMORY_DEVICE) {
        WITHOUT_LOCK(gpus->release(gpu, range.start));
        return;
    }
    counter_add(COUNTER_GPU_PINNED_BYTES, -range.bytes);
    WITHOUT_LOCK((range.file < 0 ? gpus->release_pinned : gpus->unpin)(gpu, range.start));
    if (range.file >= 0)
        unmap_shared(&range);
}

bool device_is_close_to(const char *gpu_name, const char *port, struct errmsg *err)
{
    const struct hw_topo *hw_topo = host_topo(WITH_DEVICES);

    return !hw_topo ||
           !hw_topo_are_apart(hw_topo_find(hw_topo, RESOURCE_GPU, gpu_name),
                              hw_topo_find(hw_topo, RESOURCE_ADAPTER, port)) ||
           errmsg_set(err, "GPU %s and %s share no PCIe switch; QMP_GPU_DIRECT=on overrides that",
                      gpu_name, port);
}
