/*
 * Starts and waits on the program's streams. A wait is a kernel. In a graph it gets a branch of its
 * own, so that it can copy while the program's work between start and wait runs:
 *
 *     the program's stream:  start -+- the program's kernels -+- ...
 *     a side stream:                +--------- serve ---------+
 *
 * A driver may run branches one after the other, in any order. So the branch begins at the stream's
 * last start, and no start that its message depends on can come behind it.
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

bool program_stream_write(const struct gpu_stream *stream, uint32_t *word, uint32_t value,
                          struct errmsg *err)
{
    struct context_entry entry = context_enter(context_of(stream->gpu));
    CUresult result = cuda.StreamWriteValue32(stream->handle, (uintptr_t)word, value,
                                              CU_STREAM_WRITE_VALUE_DEFAULT);

    context_leave(entry);
    return stream_ok(result, err);
}

/* ---- Side streams. These need the mutex. ---- */

static struct side_stream *side_of(struct context *context, const struct gpu_stream *stream)
{
    for (struct side_stream *side = context->sides; side < context->sides + SIDE_STREAMS; side++)
        if (side->capture_id == stream->capture_id && side->partner == stream->handle)
            return side;
    return NULL;
}

static bool create_event(CUevent *event)
{
    return *event || cuda.EventCreate(event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS;
}

/* One that is taken from a capture whose wait is still to come leaves that wait in line. */
static struct side_stream *take_side(struct context *context, const struct gpu_stream *stream)
{
    CUstreamCaptureStatus status;

    for (struct side_stream *side = context->sides; side < context->sides + SIDE_STREAMS; side++) {
        if (side->capture_id != stream->capture_id &&
            stream_create(&side->stream, &(struct errmsg){""}) && create_event(&side->fork) &&
            create_event(&side->join) &&
            cuda.StreamIsCapturing(side->stream, &status) == CUDA_SUCCESS &&
            status == CU_STREAM_CAPTURE_STATUS_NONE) {
            side->partner = stream->handle;
            side->capture_id = stream->capture_id;
            return side;
        }
    }
    return NULL;
}

static bool serve_beside(const struct context *context, const struct side_stream *side,
                         const struct serve_params *params, struct errmsg *err)
{
    return stream_ok(cuda.StreamWaitEvent(side->stream, side->fork, 0), err) &&
           stream_ok(kernel_launch(context, KERNEL_SERVE, SERVE_GRID, params, side->stream), err) &&
           stream_ok(cuda.EventRecord(side->join, side->stream), err) &&
           stream_ok(cuda.StreamWaitEvent(side->partner, side->join, 0), err);
}

/* ---- Starts in graphs, and all waits ---- */

bool program_stream_count_start(const struct gpu_stream *stream, struct graph_counts *counts,
                                struct errmsg *err)
{
    struct context *context = context_of(stream->gpu);
    struct context_entry entry = context_enter(context);
    CUresult result =
        kernel_launch(context, KERNEL_COUNT_START, ONE_THREAD, &counts, stream->handle);

    pthread_mutex_lock(&context->side_mutex);
    struct side_stream *side = side_of(context, stream);

    if (result == CUDA_SUCCESS && (side || (side = take_side(context, stream))))
        result = cuda.EventRecord(side->fork, stream->handle);
    pthread_mutex_unlock(&context->side_mutex);
    context_leave(entry);
    return stream_ok(result, err);
}

static bool serve_in_line(const struct gpu_stream *stream, const struct serve_params *params,
                          struct errmsg *err)
{
    return stream_ok(
        kernel_launch(context_of(stream->gpu), KERNEL_SERVE, SERVE_GRID, params, stream->handle),
        err);
}

bool program_stream_serve(const struct gpu_stream *stream, const struct serve_params *params,
                          struct errmsg *err)
{
    struct context *context = context_of(stream->gpu);
    struct context_entry entry = context_enter(context);
    bool is_queued;

    if (stream->graph) {
        pthread_mutex_lock(&context->side_mutex);
        const struct side_stream *side = side_of(context, stream);

        is_queued =
            side ? serve_beside(context, side, params, err) : serve_in_line(stream, params, err);
        pthread_mutex_unlock(&context->side_mutex);
    } else {
        is_queued = serve_in_line(stream, params, err);
    }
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
