/*
 * How a GPU packs and unpacks a layout. The kernel and the host compile this same arithmetic, so
 * it can be tested without a GPU.
 */
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__ static inline
#else
#define ON_BOTH static inline
#endif

struct face_run {
    uint64_t packed_start;
    int64_t offset;
    uint64_t block;
    int64_t stride;
};

struct face {
    uint64_t base, packed;
    uint64_t bytes;
    struct face_run only_run;
    const struct face_run *runs; /* in device memory, if there are several */
    uint32_t run_count;
    uint16_t unit; /* 1, 4, 8 or 16: every address and length is a multiple of it */
    uint16_t unpacks;
};

/* What fits the 4 KiB of a launch's parameters. */
enum { FACES_PER_LAUNCH = 48 };

struct faces {
    struct face all[FACES_PER_LAUNCH];
};

/* `bits` is all those addresses and lengths, joined by or. */
ON_BOTH uint16_t face_unit(uint64_t bits)
{
    return bits % 16 == 0 ? 16 : bits % 8 == 0 ? 8 : bits % 4 == 0 ? 4 : 1;
}

ON_BOTH struct face_run face_run_at(const struct face *face, uint64_t position)
{
    uint32_t low = 0, high = face->run_count;

    if (high == 1)
        return face->only_run;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;

        if (face->runs[middle].packed_start <= position)
            low = middle;
        else
            high = middle;
    }
    return face->runs[low];
}

/* Where the byte at this position of the packed data is in the layout. */
ON_BOTH uint64_t face_address(const struct face *face, uint64_t position)
{
    struct face_run run = face_run_at(face, position);
    uint64_t within = position - run.packed_start;
    /* A GPU divides 32-bit numbers several times as fast. */
    uint64_t block =
        (within | run.block) >> 32 ? within / run.block : (uint32_t)within / (uint32_t)run.block;

    return face->base + (uint64_t)run.offset + block * (uint64_t)run.stride +
           (within - block * run.block);
}
