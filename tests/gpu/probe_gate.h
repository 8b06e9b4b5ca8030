/* The words of pinned memory on which gpu_probe parks a stream. */
#pragma once

#include <stdint.h>

struct gate {
    uint32_t has_arrived, is_open;
};
