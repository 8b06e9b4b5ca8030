/* For cases with device memory. They run on the mock driver and on the real driver alike. */
#pragma once

#include "buffer.h"
#include "driver/mock_cuda.h"

#define CHECK_CUDA(call) CHECK_EQUAL(call, CUDA_SUCCESS)

/* Makes this GPU current, or the first if there are not that many. */
void use_gpu(int ordinal);

/* One that is shared by the cases. */
CUstream test_stream(void);

/* NULL on the real driver. */
const struct mock_counts *mock(void);

/* TEST_PATH: the path that plain device memory is to take to other ranks: ipc, direct or staged. */
bool path_is(const char *name);

static inline char *buffer_start(const struct buffer *buffer)
{
    return buffer->storage + buffer->blocks[0].offset;
}
