/* GPUs, through the CUDA driver. */
#pragma once

#include "gpu.h"

extern const struct gpu_driver cuda_driver;
