#include "accel/memory.h"

#include "base/heap.h"
#include "job/job.h"
#include "mem/segment.h"
#include "wireup/host.h"

#include <unistd.h>

/* Of a longer table, only so many are looked up: they nearly always lie in one allocation. */
enum { VECTORS_CHECKED_MAX = 128 };

const struct gpu_driver *gpus;

struct gpu_pool {
    struct device_pool pool;
    struct gpu *gpu;
    struct errmsg err; /* of the last segment that could not be had */
    struct gpu_pool *next;
};

static struct gpu_pool staging; /* the others follow it */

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

static bool is_known_to_be_host(const char *address)
{
    const struct segment *segment = segment_containing(address, 1);

    return segment ? segment->range.kind == MEMORY_HOST : is_in_heap(address);
}

enum location device_locate_slowly(const struct layout *layout, struct gpu_memory *memory,
                                   struct errmsg *err)
{
    const struct vector *vectors = layout_vectors(layout);
    const char *first = address_at(layout->base, vectors[0].offset);

    if ((!layout->table && is_known_to_be_host(first)) || likely(!gpus->is_in_use()))
        return LOCATION_HOST;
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

static struct gpu_pool *pool_of(struct memory_source *source)
{
    return container_of(source, struct gpu_pool, pool.source);
}

static bool allocate_segment(struct memory_source *source, struct memory_range *range)
{
    range->start = gpus->allocate(pool_of(source)->gpu, range->bytes, &pool_of(source)->err);
    if (!range->start && !segments_defer_release && gpus->finish_deferred_frees())
        range->start = gpus->allocate(pool_of(source)->gpu, range->bytes, &pool_of(source)->err);
    return range->start != NULL;
}

static void release_segment(struct memory_source *source, const struct memory_range *range)
{
    gpus->release(pool_of(source)->gpu, range->start);
}

/* Copies work with memory that is not pinned too. */
static bool pin_segment(struct memory_source *source, struct memory_range *range)
{
    static bool has_warned;
    struct errmsg err;

    if (!gpus->pin(pool_of(source)->gpu, range->start, range->bytes, &err) && !has_warned) {
        has_warned = true;
        log_warning("copies between GPU and host are slower: %s", err.text);
    }
    return true;
}

static void unpin_segment(struct memory_source *source, const struct memory_range *range)
{
    gpus->unpin(pool_of(source)->gpu, range->start);
}

static struct block *take(struct gpu_pool *pool, size_t bytes, size_t alignment, struct errmsg *err)
{
    errmsg_set(&pool->err, "out of memory");
    struct block *block = device_pool_allocate(&pool->pool, bytes, alignment);

    if (!block)
        errmsg_set(err, "%zu bytes %s cannot be had: %s", bytes,
                   pool == &staging ? "for staging" : "on the GPU", pool->err.text);
    return block;
}

struct block *device_allocate(struct gpu *gpu, size_t bytes, size_t alignment, struct errmsg *err)
{
    if (!gpu->pool) {
        struct gpu_pool *pool = heap_allocate(1, sizeof *pool);

        if (!pool) {
            errmsg_set(err, "out of memory");
            return NULL;
        }
        device_pool_init(&pool->pool,
                         (struct memory_source){MEMORY_DEVICE, allocate_segment, release_segment});
        pool->gpu = gpu;
        pool->next = staging.next;
        staging.next = pool;
        gpu->pool = &pool->pool;
    }
    return take(container_of(gpu->pool, struct gpu_pool, pool), bytes, alignment, err);
}

/* It is pinned for all GPUs. Like any pool memory, adapters register it and neighbours map it. */
struct block *device_allocate_staging(struct gpu *gpu, size_t bytes, struct errmsg *err)
{
    if (!staging.gpu) {
        device_pool_init(&staging.pool,
                         (struct memory_source){MEMORY_HOST, pin_segment, unpin_segment});
        staging.gpu = gpu;
    }
    return take(&staging, bytes, 0, err);
}

void device_release_deferred(void)
{
    segments_release_deferred();
    for (struct gpu_pool *pool = &staging; pool; pool = pool->next)
        device_pool_trim(&pool->pool);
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

bool device_suits(const struct iface *iface, const struct gpu_memory *memory, enum rdma_use use,
                  struct errmsg *err)
{
    bool is_forced = job.settings.gpu_direct == 1;

    if (job.settings.gpu_direct == 0)
        return errmsg_set(err, "QMP_GPU_DIRECT is off");
    if (iface->no_gpu_reason)
        return errmsg_set(err, "%s", iface->no_gpu_reason);
    return gpus->allows_rdma(memory, use, is_forced, err) &&
           (is_forced || device_is_close_to(memory->gpu->name, iface->device, err));
}

static struct region *try_to_register(struct iface *iface, struct gpu *gpu, char *start,
                                      size_t bytes, unsigned access, struct errmsg *err)
{
    struct memory_range range = {start, bytes, MEMORY_DEVICE, .file = -1};
    struct region *region = NULL;

    errmsg_set(err, "%s takes no DMA-BUF", iface->device);
    if (iface->capabilities.takes_dma_buf &&
        (range.file = gpus->open_dma_buf(gpu, start, bytes, err)) >= 0) {
        range.file_offset = (uintptr_t)start % (size_t)getpagesize();
        if (!(region = iface->transport->register_memory(iface, &range, access)))
            *err = iface->err;
        close(range.file); /* the registration has a reference of its own */
        range.file = -1;
    }
    if (region)
        return region;
    if (iface->capabilities.needs_peer_memory && !gpus->has_peer_memory())
        errmsg_append(err, "; and nvidia-peermem is not loaded");
    else if (!(region = iface->transport->register_memory(iface, &range, access)))
        *err = iface->err;
    return region;
}

/* A GPU's BAR may be small. */
struct region *device_register(struct iface *iface, struct gpu *gpu, char *start, size_t bytes,
                               unsigned access, struct errmsg *err)
{
    struct region *region = try_to_register(iface, gpu, start, bytes, access, err);

    return region || !segments_evict() ? region
                                       : try_to_register(iface, gpu, start, bytes, access, err);
}
