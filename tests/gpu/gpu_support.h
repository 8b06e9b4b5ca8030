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

/* Lets the frames that end mappings go there and back. */
void settle(void);

/* A ring's pair in plain device memory. */
struct ring_pair declare_on_gpu(enum shape shape, size_t bytes);

/* One of kernels.cu, from a module of its own, so that it has never been launched. */
CUfunction load_kernel(const char *name);

/* These use the test's stream. The capture is in the default mode. */
void launch(CUfunction kernel, void *parameter);
void launch_copy(CUfunction copy_words, const struct buffer *to, const struct buffer *from);
void start_and_wait_on_stream(QMP_msghandle_t handle);
void begin_capture(void);
CUgraphExec end_capture(void);

/* Until the library has seen that all graphs are gone, and unmaps what it has put off. */
void await_graphs_end(void);

static inline char *buffer_start(const struct buffer *buffer)
{
    return buffer->storage + buffer->blocks[0].offset;
}
