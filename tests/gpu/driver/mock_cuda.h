/*
 * A strict mock of libcuda.so.1, with two GPUs. Its device memory faults when the CPU touches it,
 * its streams run late and share hardware queues, and some of its calls lock the whole context
 * until all queued work has ended. It rejects what the driver's documentation rejects. What the
 * documentation leaves undefined ends the process.
 *
 * TEST_GPU is a comma-separated list of the ways in which it is to differ or fail.
 * TEST_GPU_PATIENCE is the number of seconds, 60 by default, after which a blocked call, a stream
 * wait or a spinning kernel ends the process. CUDA_DEVICE_MAX_CONNECTIONS and CUDA_MODULE_LOADING
 * mean what they mean to the real driver.
 */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether this is a whole item of TEST_GPU. */
bool has_trait(const char *name);

__attribute__((format(printf, 1, 2))) _Noreturn void undefined(const char *format, ...);

/*
 * A kernel has one parameter, and is described by symbols of the program or of the mock:
 *
 * void host_version_of_KERNEL(const struct kernel_thread *)
 *     is called for each thread of the grid, one after the other, in order.
 * const size_t parameter_of_KERNEL
 *     is the size of the parameter.
 * const bool runs_by_block_KERNEL
 *     is optional. If it is true, each block has only one thread.
 * bool waits_for_host_KERNEL(const struct kernel_thread *)
 *     is optional, and says whether a queued or running launch still needs the CPU in order to end.
 *     While one does, a driver call from a thread named "qmp-..." ends the process. It is called on
 *     that thread, as the grid's first, possibly while the kernel runs. It must not block.
 */
struct kernel_thread {
    const void *parameter;
    unsigned row;
    uint64_t index, count; /* of the threads in the row */
    char *(*reach)(uintptr_t address, size_t bytes);
    unsigned block, blocks;   /* of the blocks in the row */
    unsigned thread, threads; /* of the threads in the block */
};

/* A host version that spins calls this in each turn. It does not return if the context fails. */
void mock_pause(void);

/* What an adapter registers in place of device memory; NULL for other memory. */
void *mock_alias(const void *address, size_t bytes);

struct mock_counts {
    _Atomic uint64_t contexts, mappings, device_bytes;
    _Atomic uint64_t calls;               /* without those that lock.c marks as UNCOUNTED */
    _Atomic uint64_t queries;             /* calls of cuStreamQuery */
    _Atomic uint64_t synchronizing_calls; /* calls that took a context's lock for writing */
    _Atomic uint64_t pinned_bytes;
    _Atomic uint64_t launches;           /* kernels queued, by a call or by a graph's replay */
    _Atomic uint64_t frees_while_mapped; /* by this process, of memory that another has open */
};

extern struct mock_counts mock_counts;

/* As after a kernel that has gone astray. */
void mock_fail_context(void);
