/*
 * Starts and waits on the program's streams. A wait is a kernel. So that it can copy while the
 * program's work between start and wait runs, it goes on a side stream:
 *
 *     program's stream:  start -+- the program's kernels -+- ...
 *     side stream:              +--------- serve ---------+
 *
 * Where the two share a hardware queue, the kernel only runs later. A side stream serves one of the
 * program's streams, so it adds no order between those. Without one, the kernel runs in line.
 */
#include "ops.h"

#include <stdatomic.h>

static bool stream_ok(CUresult result, struct errmsg *err)
{
    return cuda_ok(result, "use the stream", err);
}

static bool is_default(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

bool program_stream_find(void *handle, struct gpu_stream *stream, struct errmsg *err)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    struct context *context;
    cuuint64_t capture_id = 0;
    CUgraph graph = NULL;
    CUcontext owner;

    *stream = (struct gpu_stream){handle};
    if (is_default(handle))
        stream->gpu = context_current(true, err);
    else if (cuda_start(err) && stream_ok(cuda.StreamGetCtx(handle, &owner), err) &&
             (context = context_for(owner, err)))
        stream->gpu = &context->base;
    if (!stream->gpu)
        return false;
    struct context_entry entry = context_enter(context_of(stream->gpu));
    CUresult result = cuda.StreamGetCaptureInfo(handle, &status, &capture_id, &graph, NULL, NULL);

    context_leave(entry);
    if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return errmsg_set(err, "the stream's capture has failed, and has not been ended");
    if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        stream->graph = graph;
        stream->capture_id = capture_id;
    }
    return stream_ok(result, err);
}

static struct side_stream *side_of(struct context *context, CUstream stream)
{
    for (struct side_stream *side = context->sides; side < context->sides + SIDE_STREAMS; side++)
        if (side->is_taken && side->partner == stream &&
            (stream != CU_STREAM_PER_THREAD || pthread_equal(side->thread, pthread_self())))
            return side;
    return NULL;
}

/* A query of a stream that is being captured would spoil the capture. */
static bool is_idle(const struct side_stream *side)
{
    CUstreamCaptureStatus status;

    return cuda.StreamIsCapturing(side->stream, &status) == CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_NONE &&
           cuda.StreamQuery(side->stream) == CUDA_SUCCESS;
}

/* Nothing says that a stream has been destroyed, so an idle side stream changes hands. */
static struct side_stream *take_side(struct context *context, CUstream stream)
{
    struct side_stream *side = NULL;

    for (size_t i = 0; !side && i < SIDE_STREAMS; i++)
        side = context->sides[i].is_taken ? NULL : &context->sides[i];
    for (size_t i = 0; !side && i < SIDE_STREAMS; i++)
        side = is_idle(&context->sides[i]) ? &context->sides[i] : NULL;
    if (side) {
        side->is_taken = true;
        side->partner = stream;
        side->thread = pthread_self();
    }
    return side;
}

/* The start is on the stream by now, so a failure here only costs the overlap. */
static void record_fork(struct context *context, const struct gpu_stream *stream)
{
    pthread_mutex_lock(&context->side_mutex);
    struct side_stream *side = side_of(context, stream->handle);

    if (side || (side = take_side(context, stream->handle))) {
        side->has_fork = cuda.EventRecord(side->fork, stream->handle) == CUDA_SUCCESS;
        side->capture_id = stream->capture_id;
    }
    pthread_mutex_unlock(&context->side_mutex);
}

static bool end_start(const struct gpu_stream *stream, struct context_entry entry, CUresult result,
                      struct errmsg *err)
{
    if (result == CUDA_SUCCESS)
        record_fork(context_of(stream->gpu), stream);
    context_leave(entry);
    return stream_ok(result, err);
}

bool program_stream_write(const struct gpu_stream *stream, uint32_t *word, uint32_t value,
                          struct errmsg *err)
{
    struct context_entry entry = context_enter(context_of(stream->gpu));
    CUresult result = cuda.StreamWriteValue32(stream->handle, (uintptr_t)word, value,
                                              CU_STREAM_WRITE_VALUE_DEFAULT);

    return end_start(stream, entry, result, err);
}

bool program_stream_count_start(const struct gpu_stream *stream, struct graph_counts *counts,
                                struct errmsg *err)
{
    struct context *context = context_of(stream->gpu);
    struct context_entry entry = context_enter(context);
    CUresult result =
        kernel_launch(context, KERNEL_COUNT_START, ONE_THREAD, &counts, stream->handle);

    return end_start(stream, entry, result, err);
}

static bool serve_beside(const struct context *context, const struct side_stream *side,
                         const struct serve_params *params, struct errmsg *err)
{
    return stream_ok(cuda.StreamWaitEvent(side->stream, side->fork, 0), err) &&
           stream_ok(kernel_launch(context, KERNEL_SERVE, SERVE_GRID, params, side->stream), err) &&
           stream_ok(cuda.EventRecord(side->join, side->stream), err) &&
           stream_ok(cuda.StreamWaitEvent(side->partner, side->join, 0), err);
}

bool program_stream_serve(const struct gpu_stream *stream, const struct serve_params *params,
                          struct errmsg *err)
{
    struct context *context = context_of(stream->gpu);
    struct context_entry entry = context_enter(context);

    pthread_mutex_lock(&context->side_mutex);
    struct side_stream *side = side_of(context, stream->handle);
    bool is_beside = side && side->has_fork && side->capture_id == stream->capture_id;
    bool is_queued = is_beside && serve_beside(context, side, params, err);

    if (side)
        side->has_fork = false;
    pthread_mutex_unlock(&context->side_mutex);
    if (!is_beside)
        is_queued = stream_ok(
            kernel_launch(context, KERNEL_SERVE, SERVE_GRID, params, stream->handle), err);
    context_leave(entry);
    return is_queued;
}

/* On a thread of the driver. Release: whoever sees the count fall may free what the graph used. */
static void forget_graph(void *graphs)
{
    atomic_fetch_sub_explicit((_Atomic uint32_t *)graphs, 1, memory_order_release);
}

bool program_stream_count_graph(const struct gpu_stream *stream, _Atomic uint32_t *graphs,
                                struct errmsg *err)
{
    static const char attempt[] = "tie the handle to the graph";
    struct context_entry entry = context_enter(context_of(stream->gpu));
    CUuserObject object;
    bool is_counted = cuda_ok(cuda.UserObjectCreate(&object, (void *)graphs, forget_graph, 1,
                                                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
                              attempt, err);

    if (is_counted) {
        atomic_fetch_add_explicit(graphs, 1, memory_order_relaxed);
        is_counted = cuda_ok(cuda.GraphRetainUserObject(stream->graph, object, 1, 0), attempt, err);
        cuda.UserObjectRelease(object, 1);
    }
    context_leave(entry);
    return is_counted;
}
