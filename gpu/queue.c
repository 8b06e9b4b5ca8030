/* Work on the library's own streams, and flags on the program's. */
#include "ops.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/log.h"

#include <stdatomic.h>

#define CHECK_INTERVAL (100 * MILLISECOND)
#define STALL_TIMEOUT (30 * SECOND)

enum { THREADS_PER_BLOCK = 256, UNITS_PER_THREAD = 4, BLOCKS_PER_PACK_MAX = 4096 };

_Static_assert(sizeof(struct pack_batch) <= 4 * KIB, "the limit of a launch's parameters");

extern const unsigned long long pack_image[];

/* Loads at once: a lazy load would wait for streams that may be waiting for us. */
bool queue_load_kernels(struct gpu *gpu, struct errmsg *err)
{
    struct context *context = context_of(gpu);
    CUmodule module;

    if (context->kernel)
        return true;
    bool has_entered = context_enter(context);
    bool is_loaded =
        cuda_ok(cuda.ModuleLoadData(&module, pack_image), "load the kernel that packs", err) &&
        cuda_ok(cuda.ModuleGetFunction(&context->kernel, module, "pack_unpack"),
                "load the kernel that packs", err);

    context_leave(has_entered);
    return is_loaded;
}

/* The context must be current. */
static void launch_packs(const struct context *context, struct queue *queue)
{
    size_t units = 0;

    if (!queue->pack_count)
        return;
    for (size_t i = 0; i < queue->pack_count; i++)
        units = max_size(units, queue->packs.all[i].bytes / queue->packs.all[i].unit);
    unsigned blocks =
        (unsigned)min_size(units / THREADS_PER_BLOCK / UNITS_PER_THREAD + 1, BLOCKS_PER_PACK_MAX);

    cuda_check(cuda.LaunchKernel(context->kernel, blocks, queue->pack_count, 1, THREADS_PER_BLOCK,
                                 1, 1, 0, queue->stream, (void *[]){&queue->packs}, NULL),
               "launch the kernel that packs");
    counter_add(COUNTER_GPU_LAUNCHES, 1);
    queue->pack_count = 0;
}

void queue_pack(struct gpu *gpu, enum gpu_queue which, const struct pack_desc *desc)
{
    struct queue *queue = &context_of(gpu)->queues[which];

    if (queue->pack_count == PACKS_PER_LAUNCH)
        queue_record_event(gpu, which);
    queue->packs.all[queue->pack_count++] = *desc;
    queue->has_new_work = true;
}

void queue_copy(struct gpu *gpu, enum gpu_queue which, void *to, const void *from, size_t bytes)
{
    struct context *context = context_of(gpu);
    struct queue *queue = &context->queues[which];
    bool has_entered = context_enter(context);

    launch_packs(context, queue);
    cuda_check(cuda.MemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, queue->stream), "copy");
    context_leave(has_entered);
    queue->has_new_work = true;
}

/* An event is a word in host memory and not a CUevent, so that a query makes no driver call. */
uint32_t queue_record_event(struct gpu *gpu, enum gpu_queue which)
{
    struct context *context = context_of(gpu);
    struct queue *queue = &context->queues[which];

    if (!queue->has_new_work)
        return queue->recorded;
    bool has_entered = context_enter(context);

    launch_packs(context, queue);
    cuda_check(cuda.StreamWriteValue32(queue->stream, (uintptr_t)queue->completed,
                                       ++queue->recorded, CU_STREAM_WRITE_VALUE_DEFAULT),
               "record an event");
    context_leave(has_entered);
    queue->has_new_work = false;
    return queue->recorded;
}

/* Acquire: the stream fences before it writes an event, so whoever sees it sees the data. */
static uint32_t last_completed(const struct queue *queue)
{
    return atomic_load_explicit(queue->completed, memory_order_acquire);
}

bool queue_query_event(struct gpu *gpu, enum gpu_queue which, uint32_t event)
{
    return !serial_before(last_completed(&context_of(gpu)->queues[which]), event);
}

static void watch_for_stall(const struct context *context, struct queue *queue, uint64_t now)
{
    static bool has_warned;
    uint32_t completed = last_completed(queue);

    if (completed == queue->recorded || completed != queue->last_seen || !queue->last_moved)
        queue->last_moved = completed == queue->recorded ? 0 : now;
    queue->last_seen = completed;
    if (has_warned || !queue->last_moved || now - queue->last_moved < STALL_TIMEOUT)
        return;
    has_warned = true;
    log_warning("GPU %s has not run a copy for 30 seconds. Unless a kernel is filling it, the copy "
                "is queued behind a stream "
                "that waits for it: use fewer streams, or set CUDA_DEVICE_MAX_CONNECTIONS=32. "
                "Still waiting",
                context->base.name);
}

/* After a failure no stream of the context writes anything more, the program's included. */
void queues_tick(uint64_t now)
{
    static uint64_t next_check;

    if (now < next_check)
        return;
    next_check = now + CHECK_INTERVAL;
    for (struct context *context = contexts; context; context = context->next) {
        bool has_entered = context_enter(context);

        for (size_t i = 0; has_entered && i < GPU_QUEUES; i++) {
            CUresult result = cuda.StreamQuery(context->queues[i].stream);

            cuda_check(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "go on");
            watch_for_stall(context, &context->queues[i], now);
        }
        context_leave(has_entered);
    }
}

/* A graph would replay the flags without the messages. */
static bool check_stream(void *stream, struct errmsg *err)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

    return cuda_ok(cuda.StreamIsCapturing(stream, &status), "use the stream", err) &&
           (status == CU_STREAM_CAPTURE_STATUS_NONE ||
            errmsg_set(err, "an exchange cannot be captured in a graph"));
}

bool program_stream_write(void *stream, _Atomic uint32_t *flag, uint32_t value, struct errmsg *err)
{
    return check_stream(stream, err) &&
           cuda_ok(cuda.StreamWriteValue32(stream, (uintptr_t)flag, value,
                                           CU_STREAM_WRITE_VALUE_DEFAULT),
                   "use the stream", err);
}

bool program_stream_wait(void *stream, _Atomic uint32_t *flag, uint32_t value, struct errmsg *err)
{
    return check_stream(stream, err) &&
           cuda_ok(cuda.StreamWaitValue32(stream, (uintptr_t)flag, value, CU_STREAM_WAIT_VALUE_GEQ),
                   "use the stream", err);
}
