#include "kernels.h"

extern "C" __global__ void copy_words(const __grid_constant__ words_copy copy)
{
    for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < copy.count;
         i += gridDim.x * blockDim.x)
        ((uint32_t *)copy.to)[i] = ((const uint32_t *)copy.from)[i];
}

extern "C" __global__ void send_part(const __grid_constant__ part_round work)
{
    size_t start = share_start(&work, blockIdx.x, gridDim.x),
           end = share_start(&work, blockIdx.x + 1, gridDim.x);
    char *buffer = (char *)QMP_device_send_buffer(&work.part, work.round);

    for (size_t i = start + threadIdx.x; i < end; i += blockDim.x)
        buffer[i] = part_byte(&work, i);
    __syncthreads();
    if (threadIdx.x == 0)
        QMP_device_ready(&work.part, work.round, end - start);
}

extern "C" __global__ void receive_part(const __grid_constant__ part_round work)
{
    size_t start = share_start(&work, blockIdx.x, gridDim.x),
           end = share_start(&work, blockIdx.x + 1, gridDim.x);
    const char *buffer = (const char *)QMP_device_wait(&work.part, work.round);

    for (size_t i = start + threadIdx.x; i < end; i += blockDim.x)
        if (buffer[i] != part_byte(&work, i))
            *(uint32_t *)work.wrong = 1;
    __syncthreads();
    if (threadIdx.x == 0)
        QMP_device_release(&work.part, work.round, end - start);
}
