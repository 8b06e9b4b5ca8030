/* One launch packs or unpacks many faces: a row of blocks for each. */
#include "pack_desc.h"

template <typename Unit> __device__ static void move_units(const face &face)
{
    uint64_t step = (uint64_t)gridDim.x * blockDim.x * sizeof(Unit);
    uint64_t position = ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x) * sizeof(Unit);

    /* Neighbouring threads take neighbouring units, so that their accesses coalesce. */
    for (; position < face.bytes; position += step) {
        Unit *packed = (Unit *)(face.packed + position);
        Unit *laid_out = (Unit *)face_address(&face, position);

        if (face.unpacks)
            *laid_out = *packed;
        else
            *packed = *laid_out;
    }
}

extern "C" __global__ void move_faces(const __grid_constant__ faces faces)
{
    const face &face = faces.all[blockIdx.y];

    if (face.unit == sizeof(uint4))
        move_units<uint4>(face);
    else if (face.unit == sizeof(uint64_t))
        move_units<uint64_t>(face);
    else if (face.unit == sizeof(uint32_t))
        move_units<uint32_t>(face);
    else
        move_units<char>(face);
}
