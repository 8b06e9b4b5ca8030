/* The library's own streams, and the work on them. */
#include "ops.h"

enum { THREADS_PER_BLOCK = 256, UNITS_PER_THREAD = 4, BLOCKS_PER_PACK_MAX = 4096 };

_Static_assert(sizeof(struct pack_batch) <= 4 * KIB, "the limit of a launch's parameters");

extern const unsigned long long kernel_image[];

/* It does not wait for the program's streams, and has the priority to pass their long kernels. */
bool stream_create(CUstream *stream, struct errmsg *err)
{
    int least, greatest = 0;

    cuda.CtxGetStreamPriorityRange(&least, &greatest);
    return *stream ||
           cuda_ok(cuda.StreamCreateWithPriority(stream, CU_STREAM_NON_BLOCKING, greatest),
                   "create a stream", err);
}

bool queue_create_all(struct gpu *gpu, struct errmsg *err)
{
    struct context *context = context_of(gpu);
    struct context_entry entry = context_enter(context);
    bool is_created = true;

    for (size_t i = 0; is_created && i < GPU_QUEUES; i++)
        is_created = stream_create(&context->queues[i], err);
    context_leave(entry);
    return is_created;
}

CUresult kernel_launch(const struct context *context, enum kernel kernel, struct grid grid,
                       const void *parameter, CUstream stream)
{
    return cuda.LaunchKernel(context->kernels[kernel], grid.blocks, grid.rows, 1, grid.threads, 1,
                             1, 0, stream, (void *[]){(void *)parameter}, NULL);
}

/* A driver may load a kernel only at its first launch, so each runs once, with nothing to do. */
bool queue_load_kernels(struct gpu *gpu, struct errmsg *err)
{
    static const char *const names[KERNELS] = {"pack_unpack", "serve", "count_start"};
    static const char attempt[] = "load the library's kernels";
    static const struct pack_batch zeros;
    struct context *context = context_of(gpu);
    struct context_entry entry = context_enter(context);
    CUmodule module;
    bool is_loaded = cuda_ok(cuda.ModuleLoadData(&module, kernel_image), attempt, err);

    for (enum kernel i = 0; is_loaded && i < KERNELS; i++)
        is_loaded =
            cuda_ok(cuda.ModuleGetFunction(&context->kernels[i], module, names[i]), attempt, err) &&
            cuda_ok(kernel_launch(context, i, ONE_THREAD, &zeros, context->queues[QUEUE_IN]),
                    attempt, err);
    context_leave(entry);
    return is_loaded;
}

void queue_copy(struct gpu *gpu, enum gpu_queue queue, void *to, const void *from, size_t bytes)
{
    struct context_entry entry = context_enter(context_of(gpu));

    cuda_check(
        cuda.MemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, context_of(gpu)->queues[queue]),
        "copy");
    context_leave(entry);
}

void queue_upload(struct gpu *gpu, void *to, const void *from, size_t bytes)
{
    struct context_entry entry = context_enter(context_of(gpu));

    queue_copy(gpu, QUEUE_IN, to, from, bytes);
    cuda_check(cuda.StreamSynchronize(context_of(gpu)->queues[QUEUE_IN]), "copy");
    context_leave(entry);
}

static void launch(struct gpu *gpu, enum gpu_queue queue, enum kernel kernel, struct grid grid,
                   const void *parameter)
{
    struct context *context = context_of(gpu);
    struct context_entry entry = context_enter(context);

    cuda_check(kernel_launch(context, kernel, grid, parameter, context->queues[queue]),
               "launch a kernel");
    context_leave(entry);
}

void queue_pack(struct gpu *gpu, enum gpu_queue queue, const struct pack_batch *batch,
                unsigned count)
{
    size_t units = 0;

    for (size_t i = 0; i < count; i++)
        units = max_size(units, batch->all[i].bytes / batch->all[i].unit);
    size_t blocks = min_size(units / THREADS_PER_BLOCK / UNITS_PER_THREAD + 1, BLOCKS_PER_PACK_MAX);

    launch(gpu, queue, KERNEL_PACK, (struct grid){(unsigned)blocks, count, THREADS_PER_BLOCK},
           batch);
}

void queue_serve(struct gpu *gpu, enum gpu_queue queue, const struct serve_params *params)
{
    launch(gpu, queue, KERNEL_SERVE, SERVE_GRID, params);
}

void queue_write(struct gpu *gpu, enum gpu_queue queue, uint32_t *word, uint32_t value)
{
    struct context_entry entry = context_enter(context_of(gpu));

    cuda_check(cuda.StreamWriteValue32(context_of(gpu)->queues[queue], (uintptr_t)word, value,
                                       CU_STREAM_WRITE_VALUE_DEFAULT),
               "mark the end of a copy");
    context_leave(entry);
}

void queue_await(struct gpu *gpu, enum gpu_queue queue, const uint32_t *word, uint32_t value)
{
    struct context_entry entry = context_enter(context_of(gpu));

    cuda_check(cuda.StreamWaitValue32(context_of(gpu)->queues[queue], (uintptr_t)word, value,
                                      CU_STREAM_WAIT_VALUE_GEQ),
               "wait for a start");
    context_leave(entry);
}

void queue_synchronize(struct gpu *gpu)
{
    struct context_entry entry = context_enter(context_of(gpu));

    if (context_is_alive(context_of(gpu)))
        cuda.CtxSynchronize();
    context_leave(entry);
}

/* A failure sticks to the context, so any stream reports it. */
void queue_check(struct gpu *gpu)
{
    struct context *context = context_of(gpu);

    if (!context_is_alive(context))
        return;
    struct context_entry entry = context_enter(context);
    CUresult result = cuda.StreamQuery(context->queues[QUEUE_IN]);

    cuda_check(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "go on");
    context_leave(entry);
}
