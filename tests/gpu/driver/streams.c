/* One thread runs all streams, and lets each operation wait a while first. */
#include "mock_cuda.h"

#include "base/clock.h"
#include "pack_desc.h"
#include "sys/thread.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DELAY (40 * MICROSECOND)
#define DEADLOCK_TIMEOUT (60 * SECOND)

/* Past its depth, a stream blocks its caller; the real driver also blocks other threads. */
enum { STREAMS_MAX = 64, DEPTH = 256, PARAMETER_BYTES = 4096, FATBIN_MAGIC = 0x50ed55ba };

typedef void (*host_kernel)(const struct kernel_thread *thread);

struct CUfunc_st {
    host_kernel host_version;
    size_t parameter_bytes;
    CUcontext context;
    struct CUfunc_st *next;
};

struct operation {
    enum { COPY, WRITE, WAIT, LAUNCH } type;
    uint64_t due;
    uintptr_t to, from;
    size_t bytes; /* or the value, or the threads of a row */
    unsigned rows;
    host_kernel host_version;
    void *parameter;
};

struct CUstream_st {
    CUcontext context;
    bool is_capturing;
    uint64_t queued, done;
    struct operation operations[DEPTH];
};

static struct CUstream_st *streams[STREAMS_MAX], *default_streams[DEVICES];
static size_t stream_count;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static struct CUfunc_st *functions;

void host_version_of_pack_unpack(const struct kernel_thread *thread);
const size_t parameter_of_pack_unpack = sizeof(struct pack_batch);

void host_version_of_pack_unpack(const struct kernel_thread *thread)
{
    struct pack_desc desc = ((const struct pack_batch *)thread->parameter)->all[thread->row];

    if (desc.vector_count > 1)
        desc.vectors = (const void *)thread->reach((uintptr_t)desc.vectors,
                                                   desc.vector_count * sizeof *desc.vectors);
    for (uint64_t position = thread->index * desc.unit; position < desc.bytes;
         position += thread->count * desc.unit) {
        uint64_t address = pack_address(&desc, position);
        char *packed = thread->reach(desc.packed + position, desc.unit),
             *laid_out = thread->reach(address, desc.unit);

        if ((address | (desc.packed + position)) % desc.unit)
            undefined("a kernel makes a misaligned access");
        memcpy(desc.unpacks ? laid_out : packed, desc.unpacks ? packed : laid_out, desc.unit);
    }
}

/* Kernels come back to the same two allocations for every word. */
static const struct allocation *recent[2];

static char *reach_from_kernel(uintptr_t address, size_t bytes)
{
    for (size_t i = 0; i < 2; i++)
        if (recent[i] && address >= (uintptr_t)recent[i]->start &&
            address + bytes <= (uintptr_t)recent[i]->start + recent[i]->bytes)
            return recent[i]->alias + (address - (uintptr_t)recent[i]->start);
    recent[1] = recent[0];
    if (!(recent[0] = allocation_at(address)))
        undefined("a kernel touches memory that the GPU cannot reach");
    return reach(address, bytes);
}

static bool run(const struct operation *operation)
{
    if (operation->type == COPY) {
        memcpy(reach(operation->to, operation->bytes), reach(operation->from, operation->bytes),
               operation->bytes);
    } else if (operation->type == LAUNCH) {
        recent[0] = recent[1] = NULL;
        for (unsigned row = 0; row < operation->rows; row++)
            for (uint64_t index = 0; index < operation->bytes; index++)
                operation->host_version(&(struct kernel_thread){
                    operation->parameter, row, index, operation->bytes, reach_from_kernel});
        free(operation->parameter);
    } else {
        _Atomic uint32_t *word = (void *)reach(operation->to, sizeof *word);

        if (operation->type == WAIT)
            return (int32_t)(*word - (uint32_t)operation->bytes) >= 0;
        *word = (uint32_t)operation->bytes;
    }
    return true;
}

static bool is_busy(const struct CUstream_st *stream)
{
    return stream->done < stream->queued && !stream->context->has_failed;
}

static void *run_streams(void *unused)
{
    pthread_mutex_lock(&driver_lock);
    for (;;) {
        bool has_work = false;

        for (size_t i = stream_count; i--;) {
            struct CUstream_st *stream = streams[i];

            while (is_busy(stream) && stream->operations[stream->done % DEPTH].due <= clock_now() &&
                   run(&stream->operations[stream->done % DEPTH]))
                stream->done++;
            has_work |= is_busy(stream);
        }
        if (!has_work)
            pthread_cond_wait(&news, &driver_lock);
        pthread_mutex_unlock(&driver_lock);
        usleep(1);
        pthread_mutex_lock(&driver_lock);
    }
    return unused;
}

/* With the lock. */
static void await_length(const struct CUstream_st *stream, uint64_t length, const char *call)
{
    for (uint64_t deadline = clock_now() + DEADLOCK_TIMEOUT;
         is_busy(stream) && stream->queued - stream->done > length;) {
        if (clock_now() > deadline)
            undefined("%s waits for a stream that does not move", call);
        pthread_mutex_unlock(&driver_lock);
        usleep(1);
        pthread_mutex_lock(&driver_lock);
    }
}

void synchronize_all(const char *call)
{
    pthread_mutex_lock(&driver_lock);
    for (size_t i = 0; i < stream_count; i++)
        await_length(streams[i], 0, call);
    pthread_mutex_unlock(&driver_lock);
}

/* With the lock. */
static CUstream create_stream(void)
{
    CUstream stream = calloc(1, sizeof *stream);
    pthread_t thread;

    if (!stream || stream_count == STREAMS_MAX)
        undefined("too many streams");
    if (!stream_count && (thread_start(&thread, run_streams, NULL) || pthread_detach(thread)))
        undefined("cannot start a thread");
    stream->context = current_context();
    return streams[stream_count++] = stream;
}

/* Takes the lock, unless it gives an error. */
static CUresult enter(CUstream *stream)
{
    if (check_context())
        return check_context();
    pthread_mutex_lock(&driver_lock);
    CUstream *standard = &default_streams[current_context()->device];

    if (!*stream)
        *stream = *standard ? *standard : (*standard = create_stream());
    for (size_t i = 0; i < stream_count; i++)
        if (streams[i] == *stream && (*stream)->context == current_context())
            return CUDA_SUCCESS;
    pthread_mutex_unlock(&driver_lock);
    return CUDA_ERROR_INVALID_HANDLE;
}

static bool has_wait(const struct CUstream_st *stream)
{
    for (uint64_t i = stream->done; i < stream->queued; i++)
        if (stream->operations[i % DEPTH].type == WAIT)
            return true;
    return false;
}

static CUresult enqueue(CUstream stream, struct operation operation)
{
    CUresult result = enter(&stream);

    if (result)
        return result;
    const struct allocation *word = allocation_at(operation.to);

    if ((operation.type == WRITE || operation.type == WAIT) &&
        (!word || word->kind == MANAGED || operation.to % 4)) {
        result = CUDA_ERROR_INVALID_VALUE;
    } else {
        if (stream->queued - stream->done == DEPTH && has_wait(stream))
            undefined("a full stream that waits for the CPU can keep out the thread that would "
                      "release it");
        await_length(stream, DEPTH - 1, "a call on a full stream");
        operation.due = clock_now() + DELAY;
        stream->operations[stream->queued++ % DEPTH] = operation;
        pthread_cond_signal(&news);
    }
    pthread_mutex_unlock(&driver_lock);
    return result;
}

/* The layout of an image is not documented, but is the same in CUDA 12 and 13. */
static bool has_code_for(const char *image, uint32_t architecture)
{
    enum { MACHINE_CODE = 2 };
    struct part {
        uint16_t kind, version;
        uint32_t header_bytes;
        uint64_t bytes;
        uint32_t unknown[3], architecture;
    } whole, part;

    memcpy(&whole, image, sizeof whole);
    for (uint64_t offset = 0; offset < whole.bytes; offset += part.header_bytes + part.bytes) {
        memcpy(&part, image + offsetof(struct part, unknown) + offset, sizeof part);
        if (part.kind == MACHINE_CODE && part.architecture == architecture)
            return true;
    }
    return false;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    (void)priority;
    if (check_context())
        return check_context();
    if (flags != CU_STREAM_NON_BLOCKING)
        undefined("a stream that waits for the default stream can deadlock with it");
    pthread_mutex_lock(&driver_lock);
    *stream = create_stream();
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    return cuStreamCreateWithPriority(stream, flags, 0);
}

CUresult cuStreamQuery(CUstream stream)
{
    CUresult result = enter(&stream);

    if (result)
        return result;
    result = is_busy(stream) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
    pthread_mutex_unlock(&driver_lock);
    return result;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    CUresult result = enter(&stream);

    if (result)
        return result;
    await_length(stream, 0, "cuStreamSynchronize");
    pthread_mutex_unlock(&driver_lock);
    return check_context();
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    (void)mode;
    stream->is_capturing = true;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    CUresult result = enter(&stream);

    if (result)
        return result;
    *status =
        stream->is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return enqueue(stream, (struct operation){COPY, .to = to, .from = from, .bytes = bytes});
}

/* At once, whatever is queued: tests use it to look at what a call has left behind. */
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    if (check_context())
        return check_context();
    pthread_mutex_lock(&driver_lock);
    run(&(struct operation){COPY, .to = to, .from = from, .bytes = bytes});
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                              unsigned flags)
{
    return flags ? CUDA_ERROR_NOT_SUPPORTED
                 : enqueue(stream, (struct operation){WRITE, .to = address, .bytes = value});
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags)
{
    return flags ? CUDA_ERROR_NOT_SUPPORTED
                 : enqueue(stream, (struct operation){WAIT, .to = address, .bytes = value});
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    *module = (CUmodule)current_context();
    if (check_context() || (has_trait("sm_") && !has_code_for(image, has_trait("sm_80")   ? 80
                                                                     : has_trait("sm_90") ? 90
                                                                                          : 70)))
        return check_context() ? check_context() : CUDA_ERROR_NO_BINARY_FOR_GPU;
    return __builtin_bswap32(*(const uint32_t *)image) == FATBIN_MAGIC ? CUDA_SUCCESS
                                                                       : CUDA_ERROR_INVALID_IMAGE;
}

static void *find_symbol(const char *prefix, const char *name)
{
    char symbol[64];

    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    return dlsym(RTLD_DEFAULT, symbol);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    void *host_version = find_symbol("host_version_of_", name);
    const size_t *parameter_bytes = find_symbol("parameter_of_", name);

    if (!host_version || !parameter_bytes || *parameter_bytes > PARAMETER_BYTES ||
        !(*function = malloc(sizeof **function)))
        return CUDA_ERROR_NOT_FOUND;
    **function = (struct CUfunc_st){NULL, *parameter_bytes, (CUcontext)module, functions};
    memcpy(&(*function)->host_version, &host_version, sizeof host_version);
    functions = *function;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned rows, unsigned layers,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void **parameters, void **extra)
{
    if (function->context != current_context() || !blocks || !rows || rows > 65535 || !threads ||
        threads > 1024 || layers * threads_y * threads_z != 1 || shared_bytes || extra)
        return CUDA_ERROR_INVALID_VALUE;
    struct operation launch = {LAUNCH, .bytes = (size_t)blocks * threads, rows,
                               function->host_version, malloc(function->parameter_bytes)};

    if (!launch.parameter)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memcpy(launch.parameter, parameters[0], function->parameter_bytes);
    CUresult result = enqueue(stream, launch);

    if (result)
        free(launch.parameter);
    return result; // NOLINT(clang-analyzer-unix.Malloc): the stream has the parameter
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
