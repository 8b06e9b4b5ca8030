/* Start-up, and the properties of the GPUs. */
#include "internal.h"

#include <stdio.h>
#include <strings.h>

static bool is_started;

CUresult check_started(void)
{
    return is_started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult check_device(CUdevice device)
{
    TRY(check_started());
    return device < 0 || device >= DEVICES ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

/* Those of the mock machine with two sockets. */
static void write_bus_id(char *name, size_t room, CUdevice device)
{
    snprintf(name, room, "0000:%02X:00.0", 0x12 + 0x10 * device);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuInit(unsigned flags)
{
    BEGIN(cuInit);
    if (flags || has_trait("absent"))
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NO_DEVICE;
    is_started = true;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **words)
{
    BEGIN(cuGetErrorString);
    *words = error == CUDA_ERROR_OUT_OF_MEMORY     ? "out of memory"
             : error == CUDA_ERROR_NO_DEVICE       ? "no CUDA-capable device is detected"
             : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
                                                   : "the mock refuses";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    BEGIN(cuDeviceGetCount);
    *count = DEVICES;
    return check_started();
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    BEGIN(cuDeviceGet);
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device)
{
    BEGIN(cuDeviceGetName);
    snprintf(name, (size_t)room, "Mock");
    return check_device(device);
}

CUresult cuDeviceGetPCIBusId(char *name, int room, CUdevice device)
{
    BEGIN(cuDeviceGetPCIBusId);
    write_bus_id(name, (size_t)room, device);
    return check_device(device);
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *name)
{
    BEGIN(cuDeviceGetByPCIBusId);
    for (*device = 0; check_device(*device) == CUDA_SUCCESS; ++*device) {
        char own[32];

        write_bus_id(own, sizeof own, *device);
        if (strcasecmp(own, name) == 0)
            return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    BEGIN(cuDeviceCanAccessPeer);
    *can = device != peer && !has_trait("no_peer_access");
    return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    BEGIN(cuDeviceGetAttribute);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = has_trait("volta") ? 7 : 9;
        break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = 132;
        break;
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
        *value = !has_trait("no_dma_buf");
        break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
        *value = has_trait("ordered_everywhere") ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES
                 : has_trait("ordered")          ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER
                                                 : CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE;
        break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
        *value = has_trait("no_flush") ? 0 : CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
        break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        *value = 1;
        break;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
    return check_device(device);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
