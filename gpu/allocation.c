/* Telling where memory is, allocating it, and sharing it with other processes. */
#include "ops.h"

#include <string.h>

_Static_assert(sizeof(CUipcMemHandle) == sizeof(((struct gpu_export *)NULL)->handle), "it fits");

/* The driver writes fields of different widths, some of them booleans, so all start as zeros. */
struct attributes {
    uint64_t type, ordinal, id, start, bytes;
    uint64_t is_managed, is_exportable, is_rdma_capable, is_synchronous;
    CUcontext context;
};

/* The query gives zeros for host memory, and fails if the program has not started CUDA. */
static struct attributes attributes_of(const void *address)
{
    static CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                          CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                          CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                          CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                          CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                          CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                          CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
                                          CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                          CU_POINTER_ATTRIBUTE_CONTEXT};
    struct attributes all = {0};
    void *places[] = {&all.type,          &all.ordinal,         &all.id,
                      &all.start,         &all.bytes,           &all.is_managed,
                      &all.is_exportable, &all.is_rdma_capable, &all.is_synchronous,
                      &all.context};

    if (cuda.PointerGetAttributes(COUNT_OF(names), names, places, (uintptr_t)address) !=
        CUDA_SUCCESS)
        all.type = 0;
    return all;
}

/* Memory of the virtual memory API gets this only from a context flag that the program sets. */
static bool make_copies_synchronous(const struct context *context, const void *address)
{
    enum { CONTEXT_SYNC_MEMOPS = 0x80 }; /* cuda.h names it from 12.1 on */
    bool has_entered = context_enter(context);
    unsigned yes = 1, flags = 0;
    bool are_synchronous =
        cuda.PointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (uintptr_t)address) ==
            CUDA_SUCCESS ||
        (cuda.CtxGetFlags(&flags) == CUDA_SUCCESS && flags & CONTEXT_SYNC_MEMOPS);

    context_leave(has_entered);
    return are_synchronous;
}

/* For the virtual memory API, the attributes describe the reservation and not the mapping. */
static void find_mapping(const struct context *context, const void *address,
                         struct attributes *found)
{
    bool has_entered = context_enter(context);
    CUdeviceptr start;
    size_t bytes;

    if (cuda.MemGetAddressRange(&start, &bytes, (uintptr_t)address) == CUDA_SUCCESS) {
        found->start = start;
        found->bytes = bytes;
    }
    context_leave(has_entered);
}

enum location memory_locate(const void *address, struct gpu_memory *memory, struct errmsg *err)
{
    struct attributes found = attributes_of(address);

    if (found.type != CU_MEMORYTYPE_DEVICE && !(found.type && found.is_managed))
        return LOCATION_HOST;
    /* Memory from cudaMallocAsync and the virtual memory API belongs to no context. */
    struct context *context = found.context ? context_for(found.context, err)
                                            : context_for_ordinal((int)found.ordinal, err);

    if (!context)
        return LOCATION_UNUSABLE;
    if (!found.context)
        find_mapping(context, address, &found);
    *memory = (struct gpu_memory){
        &context->base,
        (char *)(uintptr_t)found.start,
        found.bytes,
        found.id,
        .is_managed = found.is_managed,
        .is_exportable = found.is_exportable && !found.is_managed,
        .is_rdma_capable = found.is_rdma_capable,
        .copies_are_synchronous = found.is_synchronous || make_copies_synchronous(context, address),
    };
    return LOCATION_GPU;
}

uint64_t memory_id_of(const void *address)
{
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    uint64_t id = 0;

    cuda.PointerGetAttributes(1, &name, (void *[]){&id}, (uintptr_t)address);
    return id;
}

void *memory_allocate(struct gpu *gpu, size_t bytes, struct errmsg *err)
{
    bool has_entered = context_enter(context_of(gpu));
    CUdeviceptr start = 0;
    bool is_allocated = cuda_ok(cuda.MemAlloc(&start, bytes), "allocate device memory", err);

    context_leave(has_entered);
    return is_allocated ? (void *)(uintptr_t)start : NULL;
}

bool memory_pin(struct gpu *gpu, void *start, size_t bytes, struct errmsg *err)
{
    bool has_entered = context_enter(context_of(gpu));
    bool is_pinned = cuda_ok(cuda.MemHostRegister(start, bytes, CU_MEMHOSTREGISTER_PORTABLE),
                             "pin host memory", err);

    context_leave(has_entered);
    return is_pinned;
}

void memory_unpin(struct gpu *gpu, void *start)
{
    bool has_entered = context_enter(context_of(gpu));

    if (has_entered)
        cuda.MemHostUnregister(start);
    context_leave(has_entered);
}

bool memory_export(const struct gpu_memory *memory, struct gpu_export *export, struct errmsg *err)
{
    CUipcMemHandle handle;

    if (!memory->is_exportable)
        return errmsg_set(
            err,
            "only memory from cudaMalloc or QMP_MEM_DEVICE can be shared with another process");
    bool has_entered = context_enter(context_of(memory->gpu));
    bool is_exported =
        cuda_ok(cuda.IpcGetMemHandle(&handle, (uintptr_t)memory->start), "export the buffer", err);

    context_leave(has_entered);
    if (is_exported)
        memcpy(export->handle, &handle, sizeof handle);
    memcpy(export->gpu_name, memory->gpu->name, sizeof export->gpu_name);
    return is_exported;
}

/* If the owner's GPU is hidden from this process, only the attempt to map can tell. */
static bool may_reach(const struct context *context, const struct gpu_export *export,
                      struct errmsg *err)
{
    char name[GPU_NAME_BYTES + 1] = "";
    int can_access = 1;
    CUdevice owner;

    memcpy(name, export->gpu_name, GPU_NAME_BYTES);
    if (cuda.DeviceGetByPCIBusId(&owner, name) == CUDA_SUCCESS && owner != context->device)
        cuda.DeviceCanAccessPeer(&can_access, context->device, owner);
    return can_access ||
           errmsg_set(err, "GPU %s has no peer access to GPU %s", context->base.name, name);
}

char *memory_map(struct gpu *gpu, const struct gpu_export *export, struct errmsg *err)
{
    CUipcMemHandle handle;
    CUdeviceptr start = 0;

    if (!may_reach(context_of(gpu), export, err))
        return NULL;
    memcpy(&handle, export->handle, sizeof handle);
    bool has_entered = context_enter(context_of(gpu));
    bool is_mapped =
        cuda_ok(cuda.IpcOpenMemHandle(&start, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
                "map the peer's buffer", err);

    context_leave(has_entered);
    return is_mapped ? (char *)(uintptr_t)start : NULL;
}
