/*
 * A strict mock of libcuda.so.1, with two GPUs. Its device memory faults when the CPU touches it,
 * its streams run late, and it rejects what the driver's documentation rejects. What the
 * documentation leaves undefined ends the process.
 *
 * TEST_GPU is a list of the ways in which it is to differ or fail; `has_trait` looks them up.
 */
#pragma once

#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DEVICES = 2 };

struct CUctx_st {
    CUdevice device;
    bool is_active;
    bool has_failed;
    unsigned flags;
};

enum allocation_kind { PLAIN, MANAGED, FROM_POOL, VIRTUAL, IMPORTED, PINNED };

struct allocation {
    enum allocation_kind kind;
    char *start;
    char *alias; /* the same bytes, for the mock and for an adapter */
    size_t bytes;
    int file;
    uint64_t id, remote_start;
    CUcontext context;
    bool syncs_memops, is_rdma_capable;
    unsigned openings;
    struct allocation *next;
};

/* Guards everything. No exported function holds it when it returns, or while it waits. */
extern pthread_mutex_t driver_lock;

bool has_trait(const char *name);
__attribute__((format(printf, 1, 2))) _Noreturn void undefined(const char *format, ...);

/* Without the lock: success if the thread has a context that works. */
CUresult check_context(void);
CUcontext current_context(void);

/* With the lock. */
struct allocation *allocation_at(uintptr_t address);

/* Where the mock reaches these bytes. They must be the host's, or lie in one allocation. */
char *reach(uintptr_t address, size_t bytes);

/* Without the lock: waits until all streams are empty. */
void synchronize_all(const char *call);

/* ---- For tests ---- */

/*
 * A kernel runs as its host version: a function of the program, or of the mock, named
 * host_version_of_KERNEL. It is called for each thread of the grid.
 */
struct kernel_thread {
    const void *parameter;
    unsigned row;
    uint64_t index, count; /* of the threads in the row */
    char *(*reach)(uintptr_t address, size_t bytes);
};

/* What an adapter registers in place of device memory; NULL for other memory. */
void *mock_alias(const void *address, size_t bytes);

struct mock_counts {
    _Atomic uint64_t contexts, flushes, mappings, device_bytes;
};

extern struct mock_counts mock_counts;

/* As after a kernel that has gone astray. */
void mock_fail_context(void);
