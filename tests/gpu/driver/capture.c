/*
 * Stream capture. Each stream of a capture counts its steps, and events carry the counts from
 * stream to stream like a vector clock. A fork is joined if the origin has seen its last step.
 */
#include "internal.h"

#include <stdlib.h>

struct capture {
    uint64_t id;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool is_invalidated;
    CUgraph graph;
    CUstream streams[CAPTURE_STREAMS_MAX]; /* the first is the origin */
    size_t stream_count;
    struct capture *next;
};

static struct capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static struct capture *capture_with(uint64_t id)
{
    struct capture *capture = captures;

    while (capture && capture->id != id)
        capture = capture->next;
    return capture;
}

CUresult invalidate_capture(uint64_t id, CUresult error)
{
    struct capture *capture = capture_with(id);

    if (capture)
        capture->is_invalidated = true;
    return error;
}

static bool prohibits_unsafe_calls(const struct capture *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;

    for (const struct capture *capture = captures; capture; capture = capture->next)
        if (prohibits_unsafe_calls(capture))
            result = invalidate_capture(capture->id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

CUresult check_no_capture_in(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;

    for (const struct capture *capture = captures; capture; capture = capture->next)
        for (size_t i = 0; i < capture->stream_count; i++)
            if (capture->streams[i]->object.context == context)
                result = invalidate_capture(capture->id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

static CUresult check_capture(uint64_t id)
{
    const struct capture *capture = capture_with(id);

    return !capture                  ? CUDA_ERROR_CAPTURED_EVENT
           : capture->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                     : CUDA_SUCCESS;
}

/* Entering is a step, so that even a fork without work has to be joined. */
static void add_stream(struct capture *capture, CUstream stream)
{
    if (capture->stream_count == CAPTURE_STREAMS_MAX)
        undefined("a capture has too many streams");
    stream->capture = capture->id;
    stream->member = capture->stream_count++;
    stream->frontier = (struct frontier){0};
    stream->frontier.steps[stream->member] = 1;
    capture->streams[stream->member] = stream;
}

CUresult capture_operation(CUstream stream, const struct operation *operation)
{
    struct frontier *frontier = &stream->frontier;

    TRY(check_capture(stream->capture));
    for (size_t i = 0; i < CAPTURE_STREAMS_MAX; i++)
        frontier->leaves[i] = (struct leaf){NULL};
    frontier->leaves[stream->member] =
        (struct leaf){add_node(&capture_with(stream->capture)->graph->contents, operation),
                      ++frontier->steps[stream->member]};
    return CUDA_SUCCESS;
}

CUresult capture_record(CUstream stream, CUevent event)
{
    TRY(check_capture(stream->capture));
    event->capture = stream->capture;
    event->frontier = stream->frontier;
    return CUDA_SUCCESS;
}

CUresult capture_wait(CUstream stream, CUevent event)
{
    if (stream->capture)
        TRY(check_capture(stream->capture));
    if (!event->capture && !event->record.queue)
        return CUDA_SUCCESS;
    if (stream->capture && !capture_with(event->capture))
        return invalidate_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    TRY(check_capture(event->capture));
    if (stream == stream->object.context->legacy_stream)
        return invalidate_capture(event->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (!stream->capture)
        add_stream(capture_with(event->capture), stream);
    if (stream->capture != event->capture) {
        invalidate_capture(event->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
        return invalidate_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    }
    for (size_t i = 0; i < CAPTURE_STREAMS_MAX; i++) {
        if (event->frontier.steps[i] > stream->frontier.steps[i])
            stream->frontier.steps[i] = event->frontier.steps[i];
        if (event->frontier.leaves[i].step > stream->frontier.leaves[i].step)
            stream->frontier.leaves[i] = event->frontier.leaves[i];
    }
    return CUDA_SUCCESS;
}

static bool is_joined(const struct capture *capture)
{
    for (size_t i = 0; i < capture->stream_count; i++)
        if (capture->streams[0]->frontier.steps[i] < capture->streams[i]->frontier.steps[i])
            return false;
    return true;
}

/* Returns the graph if it is to be kept, and else NULL. */
static CUgraph end_capture(struct capture *capture, bool keeps_graph)
{
    struct capture **place = &captures;
    CUgraph graph = capture->graph;

    while (*place != capture)
        place = &(*place)->next;
    *place = capture->next;
    for (size_t i = 0; i < capture->stream_count; i++)
        capture->streams[i]->capture = 0;
    free(capture);
    graph->is_being_captured = false;
    if (!keeps_graph)
        destroy_graph(graph);
    return keeps_graph ? graph : NULL;
}

void abandon_captures(void)
{
    for (struct capture *capture = captures, *next; capture; capture = next) {
        next = capture->next;
        if (capture->streams[0]->object.is_dead)
            end_capture(capture, false);
    }
}

static CUresult get_status(const struct call *call, CUstream *stream, CUstreamCaptureStatus *status)
{
    CUcontext context = current_context();

    TRY(resolve_stream(call, stream));
    if (*stream == context->legacy_stream)
        for (CUstream other = context->per_thread_streams; other; other = other->next_per_thread)
            if (other->capture)
                return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    if (!status)
        return CUDA_ERROR_INVALID_VALUE;
    *status = !(*stream)->capture                 ? CU_STREAM_CAPTURE_STATUS_NONE
              : check_capture((*stream)->capture) ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                  : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

static CUresult get_info(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                         CUgraph *graph, const CUgraphNode **dependencies, size_t *count)
{
    size_t found = 0;

    ENTER(cuStreamGetCaptureInfo);
    TRY(get_status(&call, &stream, status));
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_SUCCESS;
    for (size_t i = 0; i < CAPTURE_STREAMS_MAX; i++)
        if (stream->frontier.leaves[i].node)
            stream->dependencies[found++] = (CUgraphNode)stream->frontier.leaves[i].node;
    if (id)
        *id = stream->capture;
    if (graph)
        *graph = capture_with(stream->capture)->graph;
    if (dependencies)
        *dependencies = stream->dependencies;
    if (count)
        *count = found;
    return CUDA_SUCCESS;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode previous = thread_mode;

    BEGIN(cuThreadExchangeStreamCaptureMode);
    TRY(check_started());
    if (*mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    static uint64_t last_id;

    ENTER(cuStreamBeginCapture);
    TRY(resolve_stream(&call, &stream));
    if (mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    if (stream == current_context()->legacy_stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    struct capture *capture = allocate_zeroed(sizeof *capture);

    *capture = (struct capture){++last_id, mode, pthread_self(),
                                .graph = create_graph(current_context()), .next = captures};
    captures = capture;
    add_stream(capture, stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    ENTER(cuStreamEndCapture);
    TRY(resolve_stream(&call, &stream));
    struct capture *capture = capture_with(stream->capture);

    *graph = NULL;
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (stream != capture->streams[0])
        return invalidate_capture(capture->id, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return invalidate_capture(capture->id, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    CUresult result = capture->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                      : is_joined(capture)    ? CUDA_SUCCESS
                                              : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;

    *graph = end_capture(capture, result == CUDA_SUCCESS);
    return result;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    ENTER(cuStreamIsCapturing);
    return get_status(&call, &stream, status);
}

/* CUDA 12 gives the plain name to this form, and CUDA 13 to the next, which alone it declares. */
#if CUDA_VERSION >= 13000
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies, size_t *count);

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies,
                                   const CUgraphEdgeData **edges, size_t *count)
{
    static const CUgraphEdgeData plain_edges[CAPTURE_STREAMS_MAX];

    if (edges)
        *edges = plain_edges;
    return get_info(stream, status, id, graph, dependencies, count);
}
#endif

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies, size_t *count)
{
    return get_info(stream, status, id, graph, dependencies, count);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
