/* Streams, and the copies and memory operations that go on them. */
#include "internal.h"

#include <string.h>

static _Thread_local CUstream own_streams[DEVICES];

CUstream create_stream(CUcontext context)
{
    CUstream stream = create_object(STREAM, context, sizeof *stream);

    stream->queue = &context->queues[context->streams_dealt++ % context->queue_count];
    return stream;
}

static CUstream per_thread_stream(CUcontext context)
{
    CUstream *own = &own_streams[context->device];

    if (!*own || (*own)->object.is_dead) {
        *own = create_stream(context);
        (*own)->is_per_thread = true;
        (*own)->next_per_thread = context->per_thread_streams;
        context->per_thread_streams = *own;
    }
    return *own;
}

static bool is_special(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUresult resolve_stream(const struct call *call, CUstream *stream)
{
    CUcontext context = current_context();

    if (is_special(*stream)) {
        *stream =
            *stream == CU_STREAM_PER_THREAD ? per_thread_stream(context) : context->legacy_stream;
        return CUDA_SUCCESS;
    }
    TRY(check_object(call, *stream, STREAM));
    return (*stream)->object.context == context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult follow(struct call *call, CUstream stream, CUstream earlier)
{
    if (earlier->capture)
        return invalidate_capture(earlier->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    return is_reached(earlier->last)
               ? CUDA_SUCCESS
               : append_operation(call, stream, &(struct operation){MARK, earlier->last});
}

/* The legacy stream and the per-thread streams wait for each other's earlier work. */
static CUresult add_implicit_order(struct call *call, CUstream stream)
{
    CUcontext context = stream->object.context;

    if (stream->is_per_thread)
        return follow(call, stream, context->legacy_stream);
    if (stream == context->legacy_stream)
        for (CUstream other = context->per_thread_streams; other; other = other->next_per_thread)
            TRY(follow(call, stream, other));
    return CUDA_SUCCESS;
}

CUresult submit(struct call *call, CUstream stream, const struct operation *operation)
{
    if (stream->capture)
        return capture_operation(stream, operation);
    TRY(add_implicit_order(call, stream));
    return append_operation(call, stream, operation);
}

static CUresult create_for_program(CUstream *stream, unsigned flags)
{
    if (flags != CU_STREAM_NON_BLOCKING)
        undefined("a stream that waits for the default stream can deadlock with it");
    *stream = create_stream(current_context());
    return CUDA_SUCCESS;
}

static CUresult resolve_for_query(struct call *call, CUstream *stream)
{
    TRY(resolve_stream(call, stream));
    if ((*stream)->capture)
        return invalidate_capture((*stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return *stream == current_context()->legacy_stream ? add_implicit_order(call, *stream)
                                                       : CUDA_SUCCESS;
}

static CUresult synchronize(struct call *call, CUstream stream)
{
    TRY(resolve_for_query(call, &stream));
    await_point(call, stream->last, "its stream");
    return check_context(current_context());
}

static CUresult submit_on_word(struct call *call, CUstream stream, struct operation operation,
                               unsigned flags)
{
    const struct allocation *word = allocation_at(operation.to);

    if (flags)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(resolve_stream(call, &stream));
    if (!word || word->kind == MANAGED || operation.to % sizeof(uint32_t))
        return CUDA_ERROR_INVALID_VALUE;
    return submit(call, stream, &operation);
}

static CUresult submit_fill(struct call *call, CUstream stream, CUdeviceptr to, unsigned char value,
                            size_t bytes)
{
    const struct allocation *found = allocation_at(to);

    TRY(resolve_stream(call, &stream));
    if (!found || bytes > found->bytes - (to - (uintptr_t)found->start))
        return CUDA_ERROR_INVALID_VALUE;
    return submit(call, stream,
                  &(struct operation){FILL, .to = to, .bytes = bytes, .value = value});
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER(cuStreamCreate);
    return create_for_program(stream, flags);
}

/* A priority does not let work pass what is ahead of it in a hardware queue. */
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    ENTER(cuStreamCreateWithPriority);
    (void)priority;
    return create_for_program(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream)
{
    ENTER(cuStreamDestroy);
    TRY(check_object(&call, stream, STREAM));
    stream->object.is_dead = true;
    abandon_captures();
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    BEGIN(cuStreamGetCtx);
    TRY(check_started());
    if (!is_special(stream))
        TRY(check_object(&call, stream, STREAM));
    CUcontext owner = is_special(stream) ? current_context() : stream->object.context;

    TRY(lock_context(&call, owner));
    *context = owner;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    BEGIN(cuStreamQuery);
    mock_counts.queries++;
    TRY(lock_context(&call, current_context()));
    TRY(resolve_for_query(&call, &stream));
    return is_reached(stream->last) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER(cuStreamSynchronize);
    return synchronize(&call, stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTER(cuMemcpyAsync);
    TRY(resolve_stream(&call, &stream));
    return submit(&call, stream, &(struct operation){COPY, .to = to, .from = from, .bytes = bytes});
}

/*
 * It follows the legacy stream but takes no place in a hardware queue: tests use it to look at what
 * a call has left behind.
 */
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    ENTER(cuMemcpy);
    TRY(synchronize(&call, CU_STREAM_LEGACY));
    memcpy(reach(to, bytes), reach(from, bytes), bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    ENTER(cuMemsetD8Async);
    return submit_fill(&call, stream, to, value, bytes);
}

/* Despite its name, it returns early, unless the memory is the host's or has SYNC_MEMOPS. */
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes)
{
    ENTER(cuMemsetD8);
    const struct allocation *found = allocation_at(to);
    bool blocks = found && (is_pinned(found) || found->syncs_memops);

    TRY(submit_fill(&call, CU_STREAM_LEGACY, to, value, bytes));
    return blocks ? synchronize(&call, CU_STREAM_LEGACY) : CUDA_SUCCESS;
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                              unsigned flags)
{
    ENTER(cuStreamWriteValue32);
    return submit_on_word(&call, stream, (struct operation){WRITE, .to = address, .value = value},
                          flags);
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags)
{
    ENTER(cuStreamWaitValue32);
    return submit_on_word(&call, stream, (struct operation){WAIT, .to = address, .value = value},
                          flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
