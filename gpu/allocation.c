/* Telling where memory is, allocating it, and sharing it with other processes. */
#include "ops.h"

#include <string.h>

_Static_assert(sizeof(CUipcMemHandle) == sizeof(((struct gpu_export *)NULL)->handle), "it fits");

/* The driver writes fields of different widths, some of them booleans, so all start as zeros. */
struct attributes {
    uint64_t type, ordinal, id, start, bytes;
    uint64_t is_managed, is_rdma_capable, is_synchronous;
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
                                          CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
                                          CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                          CU_POINTER_ATTRIBUTE_CONTEXT};
    struct attributes all = {0};
    void *places[] = {&all.type,
                      &all.ordinal,
                      &all.id,
                      &all.start,
                      &all.bytes,
                      &all.is_managed,
                      &all.is_rdma_capable,
                      &all.is_synchronous,
                      &all.context};

    if (cuda.PointerGetAttributes(COUNT_OF(names), names, places, (uintptr_t)address) !=
        CUDA_SUCCESS)
        all.type = 0;
    return all;
}

/*
 * Memory of the virtual memory API refuses this. It is used all the same, since a program has to
 * see its copies finish before it starts a message.
 */
static void make_copies_synchronous(const struct context *context, const void *address)
{
    struct context_entry entry = context_enter(context);

    cuda.PointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (uintptr_t)address);
    context_leave(entry);
}

/* For the virtual memory API, the attributes describe the reservation and not the mapping. */
static void find_mapping(const struct context *context, const void *address,
                         struct attributes *found)
{
    struct context_entry entry = context_enter(context);
    CUdeviceptr start;
    size_t bytes;

    if (cuda.MemGetAddressRange(&start, &bytes, (uintptr_t)address) == CUDA_SUCCESS) {
        found->start = start;
        found->bytes = bytes;
    }
    context_leave(entry);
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
    if (!found.is_synchronous)
        make_copies_synchronous(context, address);
    *memory = (struct gpu_memory){
        &context->base, (char *)(uintptr_t)found.start, found.bytes,
        found.id,       .is_managed = found.is_managed, .is_rdma_capable = found.is_rdma_capable,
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
    struct context_entry entry = context_enter(context_of(gpu));
    CUdeviceptr start = 0;
    bool is_allocated = cuda_ok(cuda.MemAlloc(&start, bytes), "allocate device memory", err);

    context_leave(entry);
    return is_allocated ? (void *)(uintptr_t)start : NULL;
}

void memory_release(struct gpu *gpu, void *start)
{
    struct context_entry entry = context_enter(context_of(gpu));

    if (context_is_alive(context_of(gpu)))
        cuda.MemFree((uintptr_t)start);
    context_leave(entry);
}

void *memory_allocate_pinned(struct gpu *gpu, size_t bytes, struct errmsg *err)
{
    struct context_entry entry = context_enter(context_of(gpu));
    void *start = NULL;
    bool is_allocated = cuda_ok(
        cuda.MemHostAlloc(&start, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
        "allocate pinned memory", err);

    context_leave(entry);
    return is_allocated ? start : NULL;
}

void memory_release_pinned(struct gpu *gpu, void *start)
{
    struct context_entry entry = context_enter(context_of(gpu));

    if (context_is_alive(context_of(gpu)))
        cuda.MemFreeHost(start);
    context_leave(entry);
}

bool memory_pin(struct gpu *gpu, void *start, size_t bytes, struct errmsg *err)
{
    if (!device_attribute(context_of(gpu)->device,
                          CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM))
        return errmsg_set(err, "this GPU gives registered memory another address");
    struct context_entry entry = context_enter(context_of(gpu));
    bool is_pinned =
        cuda_ok(cuda.MemHostRegister(start, bytes,
                                     CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
                "pin host memory", err);

    context_leave(entry);
    return is_pinned;
}

void memory_unpin(struct gpu *gpu, void *start)
{
    struct context_entry entry = context_enter(context_of(gpu));

    if (context_is_alive(context_of(gpu)))
        cuda.MemHostUnregister(start);
    context_leave(entry);
}

/* Some drivers deny that memory from cudaMalloc can be exported, so only the attempt counts. */
bool memory_export(const struct gpu_memory *memory, struct gpu_export *export, struct errmsg *err)
{
    CUipcMemHandle handle;

    if (memory->is_managed)
        return errmsg_set(err, "managed memory cannot be shared with another process");
    struct context_entry entry = context_enter(context_of(memory->gpu));
    bool is_exported =
        cuda_ok(cuda.IpcGetMemHandle(&handle, (uintptr_t)memory->start), "export the buffer", err);

    context_leave(entry);
    if (is_exported)
        memcpy(export->handle, &handle, sizeof handle);
    else
        errmsg_append(err, "; only memory from cudaMalloc or QMP_MEM_DEVICE can be shared");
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
    struct context_entry entry = context_enter(context_of(gpu));
    bool is_mapped =
        cuda_ok(cuda.IpcOpenMemHandle(&start, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
                "map the peer's buffer", err);

    context_leave(entry);
    return is_mapped ? (char *)(uintptr_t)start : NULL;
}

void memory_unmap(struct gpu *gpu, char *start)
{
    struct context_entry entry = context_enter(context_of(gpu));

    if (context_is_alive(context_of(gpu)))
        cuda.IpcCloseMemHandle((uintptr_t)start);
    context_leave(entry);
}
