#include "kernels.h"

__device__ static uint64_t thread_number()
{
    return (uint64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

extern "C" __global__ void sweep_sites(const __grid_constant__ sweep sweep)
{
    box all = whole_box(&sweep.shape);

    if (thread_number() < box_words(&sweep.shape, &all))
        sweep_word(&sweep, (const uint64_t *)sweep.from, (uint64_t *)sweep.to, thread_number());
}

extern "C" __global__ void copy_box(const __grid_constant__ box_copy copy)
{
    if (thread_number() < box_words(&copy.shape, &copy.box))
        copy_word(&copy, (uint64_t *)copy.field, (uint64_t *)copy.packed, thread_number());
}
