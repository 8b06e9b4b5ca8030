/* Start-up, devices, contexts, and the look-up of functions. */
#include "mock_cuda.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { STACK_MAX = 8 };

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
struct mock_counts mock_counts;

static atomic_bool is_started;
static struct CUctx_st primaries[DEVICES] = {{0}, {1}};
static _Thread_local CUcontext stack[STACK_MAX];
static _Thread_local size_t depth;

bool has_trait(const char *name)
{
    const char *traits = getenv("TEST_GPU");

    return traits && strstr(traits, name);
}

void undefined(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    fputs("FAILED: the mock CUDA driver: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    abort();
}

CUcontext current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

CUresult check_context(void)
{
    if (!is_started || !current_context())
        return is_started ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_NOT_INITIALIZED;
    pthread_mutex_lock(&driver_lock);
    bool has_failed = current_context()->has_failed;

    pthread_mutex_unlock(&driver_lock);
    return has_failed ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

void mock_fail_context(void)
{
    pthread_mutex_lock(&driver_lock);
    current_context()->has_failed = true;
    pthread_mutex_unlock(&driver_lock);
}

static CUresult check_device(CUdevice device)
{
    return !is_started                       ? CUDA_ERROR_NOT_INITIALIZED
           : device < 0 || device >= DEVICES ? CUDA_ERROR_INVALID_DEVICE
                                             : CUDA_SUCCESS;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuInit(unsigned flags)
{
    if (flags || has_trait("absent"))
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NO_DEVICE;
    is_started = true;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **words)
{
    *words = error == CUDA_ERROR_OUT_OF_MEMORY     ? "out of memory"
             : error == CUDA_ERROR_NO_DEVICE       ? "no CUDA-capable device is detected"
             : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
                                                   : "the mock refuses";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = DEVICES;
    return check_device(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device)
{
    snprintf(name, (size_t)room, "Mock");
    return check_device(device);
}

/* Those of the mock machine with two sockets. */
CUresult cuDeviceGetPCIBusId(char *name, int room, CUdevice device)
{
    snprintf(name, (size_t)room, "0000:%02X:00.0", 0x12 + 0x10 * device);
    return check_device(device);
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *name)
{
    char own[16];

    for (*device = 0; cuDeviceGetPCIBusId(own, sizeof own, *device) == CUDA_SUCCESS; ++*device)
        if (strcasecmp(own, name) == 0)
            return CUDA_SUCCESS;
    return CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    *can = device != peer && !has_trait("no_peer_access");
    return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = has_trait("volta") ? 7 : 9;
        break;
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
        *value = !has_trait("no_dma_buf");
        break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
        *value = has_trait("ordered") ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER
                                      : CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE;
        break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
        *value = has_trait("no_flush") ? 0 : CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
        break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        *value = 1;
        break;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
    return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    if (check_device(device))
        return check_device(device);
    pthread_mutex_lock(&driver_lock);
    *context = &primaries[device];
    mock_counts.contexts += !primaries[device].is_active;
    primaries[device].is_active = true;
    primaries[device].flags = has_trait("context_syncs") ? 0x80 : 0;
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active)
{
    if (check_device(device))
        return check_device(device);
    *flags = primaries[device].flags;
    *is_active = primaries[device].is_active;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = current_context();
    return check_device(0);
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    depth -= depth > 0;
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    if (context != &primaries[0] && context != &primaries[1])
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth == STACK_MAX)
        undefined("contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    if (!depth)
        undefined("a context is popped that was never pushed");
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = depth ? current_context()->device : -1;
    return check_context();
}

CUresult cuCtxGetFlags(unsigned *flags)
{
    *flags = depth ? current_context()->flags : 0;
    return check_context();
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -5;
    return check_context();
}

/* It acts like a driver for CUDA 12.0, and knows which version brought which form of a function. */
CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    static const struct {
        const char *name;
        int version;
    } second_forms[] = {{"cuCtxPushCurrent", 4000},     {"cuCtxPopCurrent", 4000},
                        {"cuMemAlloc", 3020},           {"cuMemFree", 3020},
                        {"cuMemGetAddressRange", 3020}, {"cuMemHostRegister", 6050},
                        {"cuIpcOpenMemHandle", 11000},  {"cuStreamWriteValue32", 11070},
                        {"cuStreamWaitValue32", 11070}};
    const char *suffix = "";
    char symbol[64];

    if (version > 12000 || flags > CU_GET_PROC_ADDRESS_LEGACY_STREAM || status)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < sizeof second_forms / sizeof *second_forms; i++)
        if (strcmp(name, second_forms[i].name) == 0 && version >= second_forms[i].version)
            suffix = "_v2";
    snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
    *function = has_trait("old_driver") && strstr(name, "Value32")
                    ? NULL
                    : dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), symbol);
    return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
