/* What an adapter needs to read and write device memory. */
#include "ops.h"

#include "sys/descriptor.h"

#include <unistd.h>

enum { AMPERE = 8 };

bool gpudirect_has_peer_memory(void)
{
    static const char *const signs[] = {"/sys/module/nvidia_peermem/version",
                                        "/sys/kernel/mm/memory_peers/nv_mem/version"};

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (access(signs[i], F_OK) == 0)
            return true;
    return false;
}

static bool device_allows(CUdevice device, enum rdma_use use, bool is_forced, struct errmsg *err)
{
    if (!device_attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED))
        return errmsg_set(err, "this GPU does not support GPUDirect RDMA");
    if (use == RDMA_SOURCE && !is_forced &&
        device_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) < AMPERE)
        return errmsg_set(
            err, "adapters read slowly from GPUs before Ampere; QMP_GPU_DIRECT=on overrides that");
    return true;
}

bool gpudirect_is_allowed(const struct gpu_memory *memory, enum rdma_use use, bool is_forced,
                          struct errmsg *err)
{
    if (memory->is_managed)
        return errmsg_set(err, "managed memory cannot be registered");
    if (!device_allows(context_of(memory->gpu)->device, use, is_forced, err))
        return false;
    return memory->is_rdma_capable ||
           errmsg_set(
               err, "the memory was not created for RDMA; use cudaMalloc, or gpuDirectRDMACapable");
}

int gpudirect_open_dma_buf(struct gpu *gpu, const char *start, size_t bytes, struct errmsg *err)
{
    size_t page = (size_t)getpagesize(), before = (uintptr_t)start % page;
    int file = -1;

    if (!device_attribute(context_of(gpu)->device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)) {
        errmsg_set(err, "the NVIDIA driver offers no DMA-BUF, which needs its open kernel module "
                        "and Linux 5.12");
        return -1;
    }
    struct context_entry entry = context_enter(context_of(gpu));
    unsigned held = standard_streams_hold();
    bool is_open = cuda_ok(cuda.MemGetHandleForAddressRange(&file, (uintptr_t)start - before,
                                                            align_up(before + bytes, page),
                                                            CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0),
                           "export the buffer as a DMA-BUF", err);

    standard_streams_release(held);
    context_leave(entry);
    return is_open ? file : -1;
}

size_t gpudirect_list_gpus(struct gpu_summary gpus[], size_t room, struct errmsg *err)
{
    size_t count = 0;
    CUdevice device;

    if (!cuda_start(err))
        return 0;
    errmsg_set(err, "CUDA shows no GPU; check CUDA_VISIBLE_DEVICES");
    for (; count < room && cuda.DeviceGet(&device, (int)count) == CUDA_SUCCESS; count++) {
        struct gpu_summary *gpu = &gpus[count];

        *gpu = (struct gpu_summary){
            .has_dma_buf = device_attribute(device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)};
        device_name(device, gpu->name);
        cuda.DeviceGetName(gpu->model, sizeof gpu->model - 1, device);
        if (device_allows(device, RDMA_TARGET, true, &gpu->no_rdma_reason) && !gpu->has_dma_buf &&
            !gpudirect_has_peer_memory())
            errmsg_set(&gpu->no_rdma_reason,
                       "there is no DMA-BUF, and nvidia-peermem is not loaded; "
                       "load it, or use NVIDIA's open kernel module");
    }
    return count;
}
