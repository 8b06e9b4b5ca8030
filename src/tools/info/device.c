/* The library never chooses a GPU, nor copies for a program. So this calls CUDA as a program would.
 */
#include "device.h"

#include "findings.h"
#include "init/init.h"
#include "report.h"
#include "sys/library.h"

#define FUNCTIONS(X)                                          \
    X(cuDeviceGet, (int *device, int index))                  \
    X(cuDevicePrimaryCtxRetain, (void **context, int device)) \
    X(cuCtxSetCurrent, (void *context))                       \
    X(cuMemcpy, (uintptr_t to, uintptr_t from, size_t bytes)) \
    X(cuStreamSynchronize, (void *stream))

#define POINTER(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
#define SYMBOL(name, parameters) {#name, offsetof(struct cuda, name), .optional = false},

enum { GPUS_PER_HOST_MAX = 8 };

static struct cuda {
    FUNCTIONS(POINTER)
} cuda;

static bool is_open;

static bool succeeded(int error, const char *attempt)
{
    if (error)
        log_error("CUDA cannot %s: error %d", attempt, error);
    return !error;
}

void device_open(size_t local_rank)
{
    static const struct library_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    static struct gpu_summary visible[GPUS_MAX];
    struct errmsg err;
    void *context;
    int device;
    size_t count = built_transports.gpus ? built_transports.gpus->list(visible, GPUS_MAX, &err) : 0;

    /* A launcher may show each rank only its own GPU, but a context for each core is too many. */
    if (!count || local_rank >= (count == 1 ? GPUS_PER_HOST_MAX : count))
        return;
    if (!library_load("libcuda.so.1", symbols, COUNT_OF(symbols), &cuda, &err)) {
        log_error("%s", err.text);
        return;
    }
    is_open = succeeded(cuda.cuDeviceGet(&device, (int)(local_rank % count)), "find a GPU") &&
              succeeded(cuda.cuDevicePrimaryCtxRetain(&context, device), "open a GPU") &&
              succeeded(cuda.cuCtxSetCurrent(context), "use a GPU");
    findings.ranks_with_gpus = is_open;
}

bool device_is_open(void)
{
    return is_open;
}

/* A copy to the GPU returns as soon as it has left pageable memory. */
void device_copy(void *to, const void *from, size_t bytes)
{
    if (succeeded(cuda.cuMemcpy((uintptr_t)to, (uintptr_t)from, bytes), "copy a buffer"))
        succeeded(cuda.cuStreamSynchronize(NULL), "finish a copy");
}
