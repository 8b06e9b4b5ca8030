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

struct pack_vector {
    uint64_t packed_start;
    int64_t offset;
    uint64_t block;
    int64_t stride;
};

/* Moves `bytes` of a layout, from position `start` on, to or from the address `packed`. */
struct pack_desc {
    uint64_t base, packed;
    uint64_t start, bytes;
    struct pack_vector only_vector;
    const struct pack_vector *vectors; /* in device memory, if there are several */
    uint32_t vector_count;
    uint16_t unit; /* 1, 4, 8 or 16: every address and length is a multiple of it */
    uint16_t unpacks;
};

/* What fits the 4 KiB of a launch's parameters. */
enum { PACKS_PER_LAUNCH = 48 };

struct pack_batch {
    struct pack_desc all[PACKS_PER_LAUNCH];
};

/* `bits` is all those addresses and lengths, joined by or. */
ON_BOTH uint16_t pack_unit(uint64_t bits)
{
    return bits % 16 == 0 ? 16 : bits % 8 == 0 ? 8 : bits % 4 == 0 ? 4 : 1;
}

ON_BOTH struct pack_vector pack_vector_at(const struct pack_desc *desc, uint64_t position)
{
    uint32_t low = 0, high = desc->vector_count;

    if (high == 1)
        return desc->only_vector;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;

        if (desc->vectors[middle].packed_start <= position)
            low = middle;
        else
            high = middle;
    }
    return desc->vectors[low];
}

/* Where the byte at this offset from `packed` is in the layout. */
ON_BOTH uint64_t pack_address(const struct pack_desc *desc, uint64_t offset)
{
    uint64_t position = desc->start + offset;
    struct pack_vector vector = pack_vector_at(desc, position);
    uint64_t within = position - vector.packed_start;
    /* A GPU divides 32-bit numbers several times as fast. */
    uint64_t block = (within | vector.block) >> 32 ? within / vector.block
                                                   : (uint32_t)within / (uint32_t)vector.block;

    return desc->base + (uint64_t)vector.offset + block * (uint64_t)vector.stride +
           (within - block * vector.block);
}
