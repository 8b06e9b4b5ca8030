#include "api/api.h"

#include "accel/accel.h"
#include "job/job.h"
#include "mem/allocator.h"
#include "regcache/regcache.h"

/* This takes no lock of the library, so any thread may call it, and a forked child too. */
static QMP_mem_t *allocate(const char *call, size_t bytes, size_t alignment)
{
    if (api_phase() != PHASE_FORKED && check_running(call))
        return NULL;
    stopwatch_start();
    struct block *block = block_allocate(bytes, alignment);

    stopwatch_stop();
    if (unlikely(!block))
        soft_error(call, QMP_NOMEM_ERR, "out of memory for %zu bytes, aligned to %zu", bytes,
                   alignment);
    return (QMP_mem_t *)block;
}

static QMP_mem_t *allocate_on_gpu(const char *call, size_t bytes, size_t alignment)
{
    struct errmsg err = {"this build of QMP does not include GPUs; build it with the CUDA Toolkit"};

    if (check_running(call))
        return NULL;
    struct gpu *gpu = gpus ? gpus->current(true, &err) : NULL;
    struct block *block = NULL;

    if (gpu) {
        api_enter();
        struct device *device = device_of(gpu);

        accel_on_return(); /* what has been freed may make room */
        devices_begin_sync();
        block = device_allocate(device, bytes, alignment, &err);
        devices_end_sync();
        api_leave();
    }
    if (!block)
        soft_error(call, QMP_NOMEM_ERR, "there is no QMP_MEM_DEVICE: %s", err.text);
    return (QMP_mem_t *)block;
}

static struct block *live_block(const char *call, QMP_mem_t *memory)
{
    struct block *block = (struct block *)memory;

    if (likely(allocator_owns(block) || device_pool_owns(block)))
        return block;
    usage_error(call, QMP_BAD_MEMORY, "the memory has been freed already");
    return NULL;
}

ENTRY_POINT(QMP_mem_t *, allocate_memory, (size_t bytes), allocate(CALL, bytes, QMP_ALIGN_DEFAULT));
ENTRY_POINT(QMP_mem_t *, allocate_aligned_memory, (size_t bytes, size_t alignment, int flags),
            (flags & QMP_MEM_DEVICE ? allocate_on_gpu : allocate)(CALL, bytes, alignment));

void *PQMP_get_memory_pointer(QMP_mem_t *memory)
{
    struct block *block =
        check_pointer(CALL, memory, "the memory") ? NULL : live_block(CALL, memory);

    return block ? block->data : NULL;
}
EXPORT(get_memory_pointer);

static NOINLINE void free_on_gpu(const char *call, QMP_mem_t *memory)
{
    struct block *block = may_free() ? live_block(call, memory) : NULL;

    if (!block)
        return;
    api_enter();
    device_free(block);
    accel_synchronize();
    api_leave();
}

/* What has gone back to the system may still be pinned, and ending that needs the lock. */
static COLD void unpin_if_possible(void)
{
    if (api_phase() != PHASE_RUNNING || !(job.has_threads || api_is_only_thread))
        return;
    api_enter_slow();
    api_leave_slow();
}

void PQMP_free_memory(QMP_mem_t *memory)
{
    struct block *block = (struct block *)memory;

    if (!block)
        return;
    if (unlikely(!allocator_owns(block))) {
        free_on_gpu(CALL, memory);
        return;
    }
    stopwatch_start();
    block_free(block);
    stopwatch_stop();
    if (regcache_has_work())
        unpin_if_possible();
}
EXPORT(free_memory);
