/* The library's kernels. work_queue.h and pack_desc.h have what they share with the host. */
#include "work_queue.h"

/* A thread has so many loads under way, since each may cross PCIe or NVLink. */
constexpr unsigned UNROLL = 4;

constexpr unsigned PAUSE_NANOSECONDS = 200;

/* Neighbouring threads take neighbouring units, so that their accesses coalesce. */
template <typename Unit>
__device__ static void move_units(const pack_desc &desc, uint64_t thread, uint64_t threads)
{
    uint64_t step = threads * sizeof(Unit);

    for (uint64_t first = thread * sizeof(Unit); first < desc.bytes; first += UNROLL * step) {
        Unit units[UNROLL], *targets[UNROLL];

#pragma unroll
        for (unsigned i = 0; i < UNROLL; i++) {
            uint64_t position = first + i * step;

            targets[i] = nullptr;
            if (position >= desc.bytes)
                continue;
            Unit *packed = (Unit *)(desc.packed + position);
            Unit *laid_out = (Unit *)pack_address(&desc, position);

            units[i] = *(desc.unpacks ? packed : laid_out);
            targets[i] = desc.unpacks ? laid_out : packed;
        }
#pragma unroll
        for (unsigned i = 0; i < UNROLL; i++)
            if (targets[i])
                *targets[i] = units[i];
    }
}

__device__ static void move(const pack_desc &desc, uint64_t thread, uint64_t threads)
{
    if (desc.unit == sizeof(uint4))
        move_units<uint4>(desc, thread, threads);
    else if (desc.unit == sizeof(uint64_t))
        move_units<uint64_t>(desc, thread, threads);
    else if (desc.unit == sizeof(uint32_t))
        move_units<uint32_t>(desc, thread, threads);
    else
        move_units<char>(desc, thread, threads);
}

/* One launch packs or unpacks many layouts: a row of blocks for each. */
extern "C" __global__ void pack_unpack(const __grid_constant__ pack_batch batch)
{
    move(batch.all[blockIdx.y], (uint64_t)blockIdx.x * blockDim.x + threadIdx.x,
         (uint64_t)gridDim.x * blockDim.x);
}

/* The barriers extend the first thread's acquire and release to its whole block. */
extern "C" __global__ void __launch_bounds__(SERVE_THREADS)
    serve(const __grid_constant__ serve_params params)
{
    __shared__ pack_desc desc;
    __shared__ serve_step step;
    uint32_t number = 0;

    if (!params.queue)
        return;
    for (uint32_t target = threadIdx.x ? 0 : serve_target(&params);;) {
        if (threadIdx.x == 0) {
            while ((step = serve_look(&params, target, &number)) == SERVE_NOTHING_YET)
                __nanosleep(PAUSE_NANOSECONDS);
            if (step == SERVE_ITEM)
                desc = params.queue->items[number % WORK_ITEMS].desc;
        }
        __syncthreads();
        if (step == SERVE_END)
            return;
        move(desc, threadIdx.x, blockDim.x);
        __threadfence_system();
        __syncthreads();
        if (threadIdx.x == 0)
            word_store(&params.queue->items[number % WORK_ITEMS].done, number);
    }
}

/* The starts of one handle follow each other, so this needs no atomic. */
extern "C" __global__ void count_start(graph_counts *counts)
{
    if (!counts)
        return;
    /* One load, since each crosses PCIe. The count is this stream's own, so it needs no acquire. */
    uint2 seen = __ldcv((const uint2 *)counts);

    if (seen.y)
        __trap();
    word_store(&counts->started, seen.x + 1);
}
