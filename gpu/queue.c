#include "queue.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/log.h"
#include "context.h"

#include <stdatomic.h>

#define CHECK_INTERVAL (100 * MILLISECOND)
#define STALL_PATIENCE (30 * SECOND)

enum { THREADS_PER_BLOCK = 256, UNITS_PER_THREAD = 4, BLOCKS_PER_FACE_MAX = 4096 };

_Static_assert(sizeof(struct pack_batch) <= 4 * KIB, "the limit of a launch's parameters");

extern const unsigned long long pack_image[];

/* Now, since a kernel that is loaded lazily waits for streams that may be waiting for us. */
bool queue_load_kernels(struct gpu *gpu, struct errmsg *err)
{
    struct context *context = context_of(gpu);
    CUmodule module;

    if (context->kernel)
        return true;
    bool has_entered = context_enter(context);
    bool is_loaded =
        cuda_did(cuda.ModuleLoadData(&module, pack_image), "load the kernel that packs", err) &&
        cuda_did(cuda.ModuleGetFunction(&context->kernel, module, "move_faces"),
                 "load the kernel that packs", err);

    context_leave(has_entered);
    return is_loaded;
}

/* Within the context. */
static void launch_faces(const struct context *context, struct queue *queue)
{
    size_t units = 0;

    if (!queue->face_count)
        return;
    for (size_t i = 0; i < queue->face_count; i++)
        units = max_size(units, queue->faces.all[i].bytes / queue->faces.all[i].unit);
    unsigned blocks =
        (unsigned)min_size(units / THREADS_PER_BLOCK / UNITS_PER_THREAD + 1, BLOCKS_PER_FACE_MAX);

    cuda_must(cuda.LaunchKernel(context->kernel, blocks, queue->face_count, 1, THREADS_PER_BLOCK, 1,
                                1, 0, queue->stream, (void *[]){&queue->faces}, NULL),
              "launch the kernel that packs");
    counter_add(COUNTER_GPU_LAUNCHES, 1);
    queue->face_count = 0;
}

void queue_move_face(struct gpu *gpu, enum gpu_queue which, const struct pack_desc *face)
{
    struct queue *queue = &context_of(gpu)->queues[which];

    if (queue->face_count == PACKS_PER_LAUNCH)
        queue_mark(gpu, which);
    queue->faces.all[queue->face_count++] = *face;
    queue->has_news = true;
}

void queue_copy(struct gpu *gpu, enum gpu_queue which, void *to, const void *from, size_t bytes)
{
    struct context *context = context_of(gpu);
    struct queue *queue = &context->queues[which];
    bool has_entered = context_enter(context);

    launch_faces(context, queue);
    cuda_must(cuda.MemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, queue->stream), "copy");
    context_leave(has_entered);
    queue->has_news = true;
}

/* A word in host memory and not an event, so that waiting takes no call of the driver. */
uint32_t queue_mark(struct gpu *gpu, enum gpu_queue which)
{
    struct context *context = context_of(gpu);
    struct queue *queue = &context->queues[which];

    if (!queue->has_news)
        return queue->marked;
    bool has_entered = context_enter(context);

    launch_faces(context, queue);
    cuda_must(cuda.StreamWriteValue32(queue->stream, (uintptr_t)queue->reached, ++queue->marked,
                                      CU_STREAM_WRITE_VALUE_DEFAULT),
              "mark a stream");
    context_leave(has_entered);
    queue->has_news = false;
    return queue->marked;
}

/* Acquire: the stream fences before it writes a mark, so who sees that sees the data. */
static uint32_t last_reached(const struct queue *queue)
{
    return atomic_load_explicit(queue->reached, memory_order_acquire);
}

bool queue_has_reached(struct gpu *gpu, enum gpu_queue which, uint32_t mark)
{
    return !serial_before(last_reached(&context_of(gpu)->queues[which]), mark);
}

static void watch_for_stall(const struct context *context, struct queue *queue, uint64_t now)
{
    static bool has_warned;
    uint32_t reached = last_reached(queue);

    if (reached == queue->marked || reached != queue->last_seen || !queue->last_moved)
        queue->last_moved = reached == queue->marked ? 0 : now;
    queue->last_seen = reached;
    if (has_warned || !queue->last_moved || now - queue->last_moved < STALL_PATIENCE)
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

            cuda_must(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "go on");
            watch_for_stall(context, &context->queues[i], now);
        }
        context_leave(has_entered);
    }
}

/* A graph would replay the signals without the messages. */
static bool check_stream(void *stream, struct errmsg *err)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

    return cuda_did(cuda.StreamIsCapturing(stream, &status), "use the stream", err) &&
           (status == CU_STREAM_CAPTURE_STATUS_NONE ||
            errmsg_set(err, "an exchange cannot be captured in a graph"));
}

bool program_stream_write(void *stream, _Atomic uint32_t *signal, uint32_t value,
                          struct errmsg *err)
{
    return check_stream(stream, err) &&
           cuda_did(cuda.StreamWriteValue32(stream, (uintptr_t)signal, value,
                                            CU_STREAM_WRITE_VALUE_DEFAULT),
                    "use the stream", err);
}

bool program_stream_wait(void *stream, _Atomic uint32_t *signal, uint32_t value, struct errmsg *err)
{
    return check_stream(stream, err) &&
           cuda_did(
               cuda.StreamWaitValue32(stream, (uintptr_t)signal, value, CU_STREAM_WAIT_VALUE_GEQ),
               "use the stream", err);
}
