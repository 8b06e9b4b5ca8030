#include "kernels.h"

#include <qmp_device.h>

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

/*
 * In these two, the first thread speaks for its block, across a barrier. A block waits only for the
 * neighbour and never for another block, so the grid need not be resident all at once.
 */
extern "C" __global__ void send_faces(const __grid_constant__ face_transfer transfer)
{
    __shared__ uint64_t *buffer;
    const QMP_device_part_t *part = &transfer.parts[blockIdx.y];
    const uint64_t *field = (const uint64_t *)transfer.field;
    share share = share_of(part, blockIdx.x);

    if (share.first == share.end)
        return;
    if (threadIdx.x == 0)
        buffer = (uint64_t *)QMP_device_send_buffer(part, transfer.round);
    __syncthreads();
    for (uint64_t number = share.first + threadIdx.x; number < share.end; number += blockDim.x)
        buffer[number] = field[place_in_field(&transfer, blockIdx.y, number)];
    __syncthreads();
    if (threadIdx.x == 0)
        QMP_device_ready(part, transfer.round, sizeof(uint64_t) * (share.end - share.first));
}

extern "C" __global__ void receive_faces(const __grid_constant__ face_transfer transfer)
{
    __shared__ const uint64_t *buffer;
    const QMP_device_part_t *part = &transfer.parts[blockIdx.y];
    uint64_t *field = (uint64_t *)transfer.field;
    share share = share_of(part, blockIdx.x);

    if (share.first == share.end)
        return;
    if (threadIdx.x == 0)
        buffer = (const uint64_t *)QMP_device_wait(part, transfer.round);
    __syncthreads();
    for (uint64_t number = share.first + threadIdx.x; number < share.end; number += blockDim.x)
        field[place_in_field(&transfer, blockIdx.y, number)] = buffer[number];
    __syncthreads();
    if (threadIdx.x == 0)
        QMP_device_release(part, transfer.round, sizeof(uint64_t) * (share.end - share.first));
}
