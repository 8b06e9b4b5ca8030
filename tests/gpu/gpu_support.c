/*
 * Gives buffer.c its device memory. With TEST_MEMORY=device, the buffers that cases ask for on the
 * host are on a GPU; with "mixed", only those of even ranks.
 */
#include "gpu_support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { VIRTUAL_UNIT = 2 * MIB };

void use_gpu(int ordinal)
{
    CUcontext context;
    CUdevice device;
    int count;

    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDeviceGetCount(&count));
    CHECK_CUDA(cuDeviceGet(&device, ordinal < count ? ordinal : 0));
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CHECK_CUDA(cuCtxSetCurrent(context));
}

static void need_gpu(void)
{
    CUcontext context = NULL;

    if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context)
        use_gpu(rank / 2 % 2);
}

CUstream test_stream(void)
{
    static CUstream stream;

    need_gpu();
    if (!stream)
        CHECK_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

const struct mock_counts *mock(void)
{
    return dlsym(RTLD_DEFAULT, "mock_counts");
}

bool path_is(const char *name)
{
    const char *path = getenv("TEST_PATH");

    CHECK(path);
    return strcmp(path, name) == 0;
}

static CUdeviceptr allocate_virtual(size_t bytes)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    int allows_rdma;

    CHECK_CUDA(cuCtxGetDevice(&properties.location.id));
    CHECK_CUDA(cuDeviceGetAttribute(&allows_rdma,
                                    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
                                    properties.location.id));
    properties.allocFlags.gpuDirectRDMACapable = allows_rdma != 0;
    CHECK_CUDA(cuMemCreate(&handle, bytes, &properties, 0));
    CHECK_CUDA(cuMemAddressReserve(&address, bytes, 0, 0, 0));
    CHECK_CUDA(cuMemMap(address, bytes, 0, handle, 0));
    CHECK_CUDA(cuMemSetAccess(
        address, bytes, &(CUmemAccessDesc){properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
        1));
    CHECK_CUDA(cuMemRelease(handle));
    return address;
}

static void allocate(struct buffer *buffer)
{
    size_t bytes = buffer->storage_bytes;
    CUdeviceptr address = 0;
    void *pinned;

    need_gpu();
    if (buffer->memory == DEVICE_POOL) {
        CHECK((buffer->pool_memory =
                   QMP_allocate_aligned_memory(bytes, QMP_ALIGN_DEFAULT, QMP_MEM_DEVICE)));
        address = (uintptr_t)QMP_get_memory_pointer(buffer->pool_memory);
    } else if (buffer->memory == DEVICE_PLAIN) {
        CHECK_CUDA(cuMemAlloc(&address, bytes));
    } else if (buffer->memory == DEVICE_ASYNC) {
        CHECK_CUDA(cuMemAllocAsync(&address, bytes, NULL));
        CHECK_CUDA(cuStreamSynchronize(NULL));
    } else if (buffer->memory == DEVICE_VIRTUAL) {
        address = allocate_virtual(align_up(bytes, VIRTUAL_UNIT));
    } else if (buffer->memory == DEVICE_MANAGED) {
        CHECK_CUDA(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
    } else {
        CHECK_CUDA(cuMemHostAlloc(&pinned, bytes, CU_MEMHOSTALLOC_PORTABLE));
        address = (uintptr_t)pinned;
    }
    buffer->storage = (char *)(uintptr_t)address;
}

static void release(const struct buffer *buffer)
{
    if (buffer->memory == DEVICE_VIRTUAL)
        CHECK_CUDA(
            cuMemUnmap((uintptr_t)buffer->storage, align_up(buffer->storage_bytes, VIRTUAL_UNIT)));
    else if (buffer->memory == HOST_PINNED)
        CHECK_CUDA(cuMemFreeHost(buffer->storage));
    else
        CHECK_CUDA(cuMemFree((uintptr_t)buffer->storage));
}

static void copy(void *to, const void *from, size_t bytes)
{
    need_gpu();
    CHECK_CUDA(cuMemcpy((uintptr_t)to, (uintptr_t)from, bytes));
    if (!mock())
        CHECK_CUDA(cuStreamSynchronize(NULL));
}

static enum memory in_place_of(enum memory memory)
{
    const char *wish = getenv("TEST_MEMORY");

    if (!wish || memory >= MEMORIES || (strcmp(wish, "mixed") == 0 && rank % 2))
        return memory;
    return memory == POOL ? DEVICE_POOL : DEVICE_PLAIN;
}

__attribute__((constructor)) static void install(void)
{
    static const struct device_buffers hooks = {in_place_of, allocate, release, copy};

    device_buffers = &hooks;
}
