/* The cases' kernels. A GPU runs kernels.cu, and the mock driver runs host_kernels.c. */
#pragma once

#include <qmp_device.h>

struct words_copy {
    uint64_t to, from, count;
};

/* Each block deals with its share of one round of a part. */
struct part_round {
    QMP_device_part_t part;
    uint32_t round;
    uint64_t seed;
    uint64_t wrong; /* the address of a word that a receive sets if it finds a wrong byte */
};

QMP_DEVICE_FUNCTION char part_byte(const struct part_round *work, size_t offset)
{
    return (char)((work->seed + work->round + offset) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

QMP_DEVICE_FUNCTION size_t share_start(const struct part_round *work, unsigned block,
                                       unsigned blocks)
{
    return work->part.bytes * block / blocks;
}
