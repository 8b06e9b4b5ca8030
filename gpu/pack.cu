/* One launch packs or unpacks many layouts: a row of blocks for each. */
#include "pack_desc.h"

template <typename Unit> __device__ static void move_units(const pack_desc &desc)
{
    uint64_t step = (uint64_t)gridDim.x * blockDim.x * sizeof(Unit);
    uint64_t position = ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x) * sizeof(Unit);

    /* Neighbouring threads take neighbouring units, so that their accesses coalesce. */
    for (; position < desc.bytes; position += step) {
        Unit *packed = (Unit *)(desc.packed + position);
        Unit *laid_out = (Unit *)pack_address(&desc, position);

        if (desc.unpacks)
            *laid_out = *packed;
        else
            *packed = *laid_out;
    }
}

extern "C" __global__ void pack_unpack(const __grid_constant__ pack_batch batch)
{
    const pack_desc &desc = batch.all[blockIdx.y];

    if (desc.unit == sizeof(uint4))
        move_units<uint4>(desc);
    else if (desc.unit == sizeof(uint64_t))
        move_units<uint64_t>(desc);
    else if (desc.unit == sizeof(uint32_t))
        move_units<uint32_t>(desc);
    else
        move_units<char>(desc);
}
