/* What the driver says of the GPU and of each kind of memory. Nothing here is judged. */
#include "probe.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>

/* A call that is refused is one of the facts. */
#define TRY(call)                   \
    do {                            \
        CUresult failure_ = (call); \
                                    \
        if (failure_)               \
            return failure_;        \
    } while (0)

#define OF_DEVICE(name)                   \
    {                                     \
#name, CU_DEVICE_ATTRIBUTE_##name \
    }

static void print_device(void)
{
    static const struct {
        const char *name;
        CUdevice_attribute attribute;
    } facts[] = {OF_DEVICE(COMPUTE_CAPABILITY_MAJOR),
                 OF_DEVICE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM),
                 OF_DEVICE(DMA_BUF_SUPPORTED),
                 OF_DEVICE(GPU_DIRECT_RDMA_SUPPORTED),
                 OF_DEVICE(GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED),
                 OF_DEVICE(GPU_DIRECT_RDMA_WRITES_ORDERING),
                 OF_DEVICE(GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS)};
    char name[128];
    CUdevice device;
    int count, value;

    MUST(cuDeviceGetCount(&count));
    MUST(cuCtxGetDevice(&device));
    MUST(cuDeviceGetName(name, sizeof name, device));
    printf("GPU 0 of %d: %s\n", count, name);
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        CUresult result = cuDeviceGetAttribute(&value, facts[i].attribute, device);

        printf("  %-42s %s%d\n", facts[i].name, result ? "error " : "",
               result ? (int)result : value);
    }
}

/* ---- The kinds of memory ---- */

static CUresult plain(CUdeviceptr *address)
{
    return cuMemAlloc(address, BUFFER_BYTES);
}

static CUresult managed(CUdeviceptr *address)
{
    return cuMemAllocManaged(address, BUFFER_BYTES, CU_MEM_ATTACH_GLOBAL);
}

static CUresult from_pool(CUdeviceptr *address)
{
    TRY(cuMemAllocAsync(address, BUFFER_BYTES, NULL));
    return cuStreamSynchronize(NULL);
}

static CUresult map_virtual(CUdeviceptr *address, bool is_for_rdma)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE,
                                      .allocFlags.gpuDirectRDMACapable = is_for_rdma};
    CUmemGenericAllocationHandle handle;

    TRY(cuCtxGetDevice(&properties.location.id));
    TRY(cuMemCreate(&handle, BUFFER_BYTES, &properties, 0));
    TRY(cuMemAddressReserve(address, BUFFER_BYTES, 0, 0, 0));
    TRY(cuMemMap(*address, BUFFER_BYTES, 0, handle, 0));
    return cuMemSetAccess(
        *address, BUFFER_BYTES,
        &(CUmemAccessDesc){properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1);
}

static CUresult virtual_plain(CUdeviceptr *address)
{
    return map_virtual(address, false);
}

static CUresult virtual_for_rdma(CUdeviceptr *address)
{
    return map_virtual(address, true);
}

static CUresult pinned(CUdeviceptr *address)
{
    void *start;

    TRY(cuMemHostAlloc(&start, BUFFER_BYTES, CU_MEMHOSTALLOC_PORTABLE));
    *address = (uintptr_t)start;
    return CUDA_SUCCESS;
}

static CUresult pageable(CUdeviceptr *address)
{
    void *start =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    *address = (uintptr_t)start;
    return start == MAP_FAILED ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

static CUresult pin(CUdeviceptr address)
{
    return cuMemHostRegister((void *)(uintptr_t)address, BUFFER_BYTES,
                             CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

static CUdeviceptr registered_before;

static CUresult registered(CUdeviceptr *address)
{
    TRY(pageable(address));
    registered_before = *address;
    return pin(*address);
}

/* A buffer id can be the key of a cache only if this gives a new one. */
static CUresult registered_again(CUdeviceptr *address)
{
    *address = registered_before;
    TRY(cuMemHostUnregister((void *)(uintptr_t)*address));
    return pin(*address);
}

static CUresult system_v(CUdeviceptr *address)
{
    int id = shmget(IPC_PRIVATE, BUFFER_BYTES, 0600);
    void *start = shmat(id, NULL, 0);

    shmctl(id, IPC_RMID, NULL);
    *address = (uintptr_t)start;
    return (intptr_t)start == -1 ? CUDA_ERROR_OPERATING_SYSTEM : pin(*address);
}

static void print_memory(CUdeviceptr address)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                   CU_POINTER_ATTRIBUTE_CONTEXT,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                   CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                   CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                   CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE};
    /* Attributes differ in width. A narrow one fills the low end of a zeroed word. */
    unsigned long long values[COUNT_OF(names)] = {0};
    void *places[COUNT_OF(names)];

    for (size_t i = 0; i < COUNT_OF(names); i++)
        places[i] = &values[i];
    CUresult result = cuPointerGetAttributes(COUNT_OF(names), names, places, address);

    if (result) {
        printf(" has no attributes: error %d\n", (int)result);
        return;
    }
    printf(" %4llu %3d %7s %7llu %9llu %8llu %4llu %3llu %4llu", values[0], (int)values[1],
           values[2] ? "yes" : "no", values[3], values[4], values[5], values[6], values[7],
           values[8]);
    printf(" %10s", cuIpcGetMemHandle(&(CUipcMemHandle){{0}}, address) ? "no" : "yes");
    printf(" %7s\n", export_dma_buf(address) ? "no" : "yes");
}

void print_facts(void)
{
    static const struct {
        const char *name;
        CUresult (*allocate)(CUdeviceptr *address);
    } kinds[] = {{"cuMemAlloc", plain},
                 {"managed", managed},
                 {"cuMemAllocAsync", from_pool},
                 {"virtual", virtual_plain},
                 {"virtual, for RDMA", virtual_for_rdma},
                 {"cuMemHostAlloc", pinned},
                 {"registered", registered},
                 {"registered again", registered_again},
                 {"System V, registered", system_v},
                 {"pageable", pageable}};

    open_context();
    print_device();
    printf("\n%-20s type GPU context managed buffer id    range sync IPC RDMA IPC export DMA-BUF\n",
           "memory");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        CUdeviceptr address;
        CUresult result = kinds[i].allocate(&address);

        printf("%-20s", kinds[i].name);
        if (result)
            printf(" is refused: error %d\n", (int)result);
        else
            print_memory(address);
    }
}
