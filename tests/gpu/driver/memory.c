/* Device memory is a memory file, mapped without any rights at its device address, and again as an
 * alias. */
#include "internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Small allocations do not start on a page. */
enum { PAGE = 4096, SMALL = 1 << 20, SMALL_OFFSET = 512, GRANULARITY = 2 << 20 };

struct ipc_handle {
    int pid, file;
    uint64_t id, bytes, start;
    CUdevice device;
    uint64_t inode;
};

_Atomic uint64_t allocations_removed;

static struct allocation *allocations;
static uint64_t last_id;
static char *last_freed;

struct allocation *allocation_at(uintptr_t address)
{
    for (struct allocation **place = &allocations; *place; place = &(*place)->next) {
        struct allocation *found = *place;

        if (address - (uintptr_t)found->start >= found->bytes)
            continue;
        *place = found->next;
        found->next = allocations;
        return allocations = found;
    }
    return NULL;
}

char *reach(uintptr_t address, size_t bytes)
{
    const struct allocation *found = allocation_at(address);

    if (!found)
        return (char *)address;
    if (bytes > found->bytes - (address - (uintptr_t)found->start))
        undefined("%zu bytes run past the end of their allocation", bytes);
    return found->alias + (address - (uintptr_t)found->start);
}

/* Memory of the virtual memory API cannot have the attribute. */
static bool lacks_sync_memops(const struct allocation *found)
{
    return found->kind != VIRTUAL && !found->syncs_memops;
}

void *mock_alias(const void *address, size_t bytes)
{
    pthread_mutex_lock(&driver_mutex);
    const struct allocation *found = allocation_at((uintptr_t)address);
    void *alias = found && !is_pinned(found) ? reach((uintptr_t)address, bytes) : NULL;

    if (alias && (!found->is_rdma_capable || lacks_sync_memops(found)))
        undefined("memory is registered that is not fit for RDMA");
    pthread_mutex_unlock(&driver_mutex);
    return alias;
}

static size_t offset_for(size_t bytes)
{
    return bytes < SMALL ? SMALL_OFFSET : 0;
}

static struct allocation *add(struct allocation allocation)
{
    struct allocation *added = allocate_zeroed(sizeof *added);

    *added = allocation;
    added->id = allocation.id ? allocation.id : ++last_id;
    added->context = current_context();
    added->next = allocations;
    allocations = added;
    mock_counts.mappings += allocation.kind == IMPORTED;
    mock_counts.device_bytes += allocation.kind < IMPORTED ? allocation.bytes : 0;
    mock_counts.pinned_bytes += is_pinned(added) ? allocation.bytes : 0;
    return added;
}

/* Like the driver, it likes to use an address again. */
static struct allocation map_file(enum allocation_kind kind, int file, size_t bytes, char *address)
{
    size_t offset = offset_for(bytes);
    char *start = mmap(address            ? address
                       : kind == IMPORTED ? NULL
                                          : last_freed,
                       offset + bytes, PROT_NONE, MAP_SHARED | (address ? MAP_FIXED : 0), file, 0);
    char *alias = mmap(NULL, offset + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    if (start == MAP_FAILED || alias == MAP_FAILED)
        undefined("cannot map %zu bytes", bytes);
    return (struct allocation){kind,  start + offset, alias + offset,
                               bytes, file,           .is_rdma_capable = kind == PLAIN};
}

static int create_file(size_t bytes)
{
    int file = memfd_create("device memory", MFD_CLOEXEC);

    if (file < 0 || ftruncate(file, (off_t)(offset_for(bytes) + bytes)) != 0)
        undefined("cannot create %zu bytes", bytes);
    return file;
}

static CUresult allocate(CUdeviceptr *address, size_t bytes, enum allocation_kind kind)
{
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (has_trait("full") || bytes >> 36)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = (uintptr_t)add(map_file(kind, create_file(bytes), bytes, NULL))->start;
    return CUDA_SUCCESS;
}

static void unmap_file(const struct allocation *found)
{
    size_t offset = offset_for(found->bytes);

    if (found->kind != IMPORTED) {
        /* Each importer holds a shared lock on the file for as long as it has the memory open. */
        mock_counts.frees_while_mapped += flock(found->file, LOCK_EX | LOCK_NB) != 0;
        /* Whoever still has it mapped, or registered, finds it gone. */
        fallocate(found->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)(offset + found->bytes));
        last_freed = found->start - offset;
    }
    /* Closing would not unlock it if a forked child had the descriptor too. */
    flock(found->file, LOCK_UN);
    munmap(found->start - offset, offset + found->bytes);
    munmap(found->alias - offset, offset + found->bytes);
    close(found->file);
}

static void remove_at(struct allocation **place)
{
    struct allocation *found = *place;

    *place = found->next;
    allocations_removed++;
    mock_counts.mappings -= found->kind == IMPORTED;
    mock_counts.device_bytes -= found->kind < IMPORTED ? found->bytes : 0;
    mock_counts.pinned_bytes -= is_pinned(found) ? found->bytes : 0;
    if (!is_pinned(found))
        unmap_file(found);
    /* The addresses stay reserved, so that a late access is sure to fault. */
    if (found->kind == HOST_ALLOCATED &&
        mmap(found->start, found->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == MAP_FAILED)
        undefined("cannot unmap %zu bytes", found->bytes);
    free(found);
}

void remove_allocations(CUcontext context)
{
    for (struct allocation **place = &allocations; *place;) {
        if ((*place)->context == context)
            remove_at(place);
        else
            place = &(*place)->next;
    }
}

/* It locks the allocation's context. `kinds` has a bit for each kind that the call takes. */
static CUresult remove_allocation(struct call *call, uintptr_t address, unsigned kinds)
{
    struct allocation *found = allocation_at(address);

    TRY(check_context(current_context()));
    TRY(lock_context(call, found ? found->context : current_context()));
    found = allocation_at(address);
    if (!found || (uintptr_t)found->start != address || !(kinds >> found->kind & 1))
        return CUDA_ERROR_INVALID_VALUE;
    /* The search has moved it to the front. */
    if (!found->openings || !--found->openings)
        remove_at(&allocations);
    return CUDA_SUCCESS;
}

/* A question about a pointer needs no context. If it has none to go by, it has to look in all. */
static void lock_for_pointer(struct call *call, uintptr_t address)
{
    const struct allocation *found = allocation_at(address);
    CUcontext owner = found ? found->context : NULL, current = current_context();

    for (CUcontext context = primaries; context < primaries + DEVICES; context++)
        if (context == owner || context == current || (!owner && !current))
            lock_for_reading(call, context);
}

static bool overlaps_an_allocation(uintptr_t start, size_t bytes)
{
    for (const struct allocation *other = allocations; other; other = other->next)
        if (start < (uintptr_t)other->start + other->bytes &&
            (uintptr_t)other->start < start + bytes)
            return true;
    return false;
}

static unsigned small_attribute(const struct allocation *found, CUpointer_attribute name)
{
    switch (name) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return is_pinned(found) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return (unsigned)found->context->device;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return found->kind == MANAGED;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        return found->syncs_memops;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        return found->kind == PLAIN && !has_trait("hides_ipc_capable");
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        return found->is_rdma_capable;
    default:
        undefined("attribute %d is asked for", (int)name);
    }
}

static void write_attribute(const struct allocation *found, CUpointer_attribute name, void *place)
{
    bool has_context = found->kind != FROM_POOL && found->kind != VIRTUAL;

    switch (name) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)place = has_context ? found->context : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(uint64_t *)place = found->id;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(uint64_t *)place = (uintptr_t)found->start;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        /* That of the reservation. */
        *(uint64_t *)place = found->bytes + (found->kind == VIRTUAL ? GRANULARITY : 0);
        break;
    default:
        *(unsigned *)place = small_attribute(found, name);
    }
}

static uint64_t inode_of(int file)
{
    struct stat status;

    return fstat(file, &status) == 0 ? status.st_ino : 0;
}

static int reopen(int pid, int file)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, file);
    return open(path, O_RDWR | O_CLOEXEC);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    ENTER(cuMemAlloc);
    return allocate(address, bytes, PLAIN);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    ENTER(cuMemAllocManaged);
    return flags ? allocate(address, bytes, MANAGED) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    ENTER(cuMemAllocAsync);
    TRY(resolve_stream(&call, &stream));
    if (stream->capture)
        undefined("the mock cannot capture an allocation");
    return allocate(address, bytes, FROM_POOL);
}

CUresult cuMemFree(CUdeviceptr address)
{
    BEGIN(cuMemFree);
    return remove_allocation(&call, address, 1 << PLAIN | 1 << MANAGED | 1 << FROM_POOL);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    BEGIN(cuMemGetAllocationGranularity);
    (void)properties, (void)option;
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

/* The handle is the file, above a bit that says whether it is for RDMA. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER(cuMemCreate);
    if (flags || bytes % GRANULARITY)
        return CUDA_ERROR_INVALID_VALUE;
    *handle = (unsigned)create_file(bytes) << 1 | properties->allocFlags.gpuDirectRDMACapable;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr wish,
                             unsigned long long flags)
{
    BEGIN(cuMemAddressReserve);
    (void)alignment, (void)wish, (void)flags;
    *address =
        (uintptr_t)mmap(NULL, bytes + GRANULARITY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER(cuMemMap);
    if (offset || flags)
        return CUDA_ERROR_INVALID_VALUE;
    struct allocation mapped =
        map_file(VIRTUAL, dup((int)(handle >> 1)), bytes, (char *)(uintptr_t)address);

    mapped.is_rdma_capable = handle & 1;
    add(mapped);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
                        size_t count)
{
    ENTER(cuMemSetAccess);
    return address && bytes && access && count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    BEGIN(cuMemRelease);
    return close((int)(handle >> 1)) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes)
{
    BEGIN(cuMemUnmap);
    (void)bytes;
    return remove_allocation(&call, address, 1 << VIRTUAL);
}

CUresult cuMemHostRegister(void *start, size_t bytes, unsigned flags)
{
    ENTER(cuMemHostRegister);
    if (!start || !bytes || has_trait("no_pinning"))
        return start && bytes ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    if (overlaps_an_allocation((uintptr_t)start, bytes))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    add((struct allocation){REGISTERED, start, start, bytes,
                            .is_portable = flags & CU_MEMHOSTREGISTER_PORTABLE});
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *start)
{
    BEGIN(cuMemHostUnregister);
    return remove_allocation(&call, (uintptr_t)start, 1 << REGISTERED);
}

CUresult cuMemHostAlloc(void **start, size_t bytes, unsigned flags)
{
    ENTER(cuMemHostAlloc);
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        return bytes ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    add((struct allocation){HOST_ALLOCATED, memory, memory, bytes,
                            .is_portable = flags & CU_MEMHOSTALLOC_PORTABLE});
    *start = memory;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *start)
{
    BEGIN(cuMemFreeHost);
    return remove_allocation(&call, (uintptr_t)start, 1 << HOST_ALLOCATED);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *names, void **places,
                                CUdeviceptr address)
{
    BEGIN(cuPointerGetAttributes);
    TRY(check_started());
    lock_for_pointer(&call, address);
    const struct allocation *found = allocation_at(address);

    for (unsigned i = 0; i < count; i++) {
        if (found)
            write_attribute(found, names[i], places[i]);
        else
            memset(places[i], 0, sizeof(unsigned));
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *bytes, CUdeviceptr address)
{
    ENTER(cuMemGetAddressRange);
    const struct allocation *found = allocation_at(address);

    if (found) {
        *start = (uintptr_t)found->start;
        *bytes = found->bytes;
    }
    return found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute name, CUdeviceptr address)
{
    BEGIN(cuPointerSetAttribute);
    lock_for_pointer(&call, address);
    struct allocation *found = allocation_at(address);
    CUresult result = !found || name != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS ? CUDA_ERROR_INVALID_VALUE
                      : found->kind == VIRTUAL                           ? CUDA_ERROR_NOT_SUPPORTED
                                                                         : CUDA_SUCCESS;

    if (!result)
        found->syncs_memops = *(const unsigned *)value;
    return result;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    ENTER(cuIpcGetMemHandle);
    if (has_trait("no_export"))
        return CUDA_ERROR_MAP_FAILED;
    const struct allocation *found = allocation_at(address);
    bool is_base = found && found->kind == PLAIN && (uintptr_t)found->start == address;

    memset(handle, 0, sizeof *handle);
    if (is_base)
        memcpy(handle,
               &(struct ipc_handle){getpid(), found->file, found->id, found->bytes, address,
                                    found->context->device, inode_of(found->file)},
               sizeof(struct ipc_handle));
    return is_base ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle opaque, unsigned flags)
{
    struct ipc_handle handle;

    ENTER(cuIpcOpenMemHandle);
    memcpy(&handle, &opaque, sizeof handle);
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || handle.pid == getpid() ||
        has_trait("no_import"))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (handle.device != current_context()->device && has_trait("no_peer_access"))
        undefined("memory of a GPU without peer access is mapped");
    uint64_t id = (uint64_t)handle.pid << 32 | handle.id;

    struct allocation *found = allocations;

    while (found && !(found->kind == IMPORTED && found->id >> 32 == id >> 32 &&
                      found->remote_start == handle.start && found->context == current_context()))
        found = found->next;
    bool is_stale = found && found->id != id;

    if (found && !is_stale)
        found->openings++;
    if (is_stale)
        return CUDA_ERROR_ALREADY_MAPPED;
    if (!found) {
        int file = reopen(handle.pid, handle.file);

        /* Its owner has freed it since. */
        if (inode_of(file) != handle.inode) {
            close(file);
            return CUDA_ERROR_INVALID_HANDLE;
        }
        struct allocation mapped = map_file(IMPORTED, file, handle.bytes, NULL);

        if (flock(mapped.file, LOCK_SH) != 0)
            undefined("cannot lock the file of an allocation");
        mapped.id = id;
        mapped.remote_start = handle.start;
        mapped.openings = 1;
        found = add(mapped);
    }
    *address = (uintptr_t)found->start;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    BEGIN(cuIpcCloseMemHandle);
    CUresult result = remove_allocation(&call, address, 1 << IMPORTED);

    if (result == CUDA_ERROR_INVALID_VALUE)
        undefined("a mapping is closed that is not open");
    return result;
}

/* The descriptor is the allocation's file, with its position at the range. */
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t bytes,
                                       CUmemRangeHandleType type, unsigned long long flags)
{
    ENTER(cuMemGetHandleForAddressRange);
    if (has_trait("no_dma_buf") || address % PAGE || bytes % PAGE || flags ||
        type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD)
        return CUDA_ERROR_INVALID_VALUE;
    const struct allocation *found = allocation_at(address + SMALL_OFFSET);
    bool is_fit = found && found->is_rdma_capable &&
                  address + bytes < (uintptr_t)found->start + found->bytes + PAGE;

    if (is_fit) {
        if (lacks_sync_memops(found))
            undefined("memory is exported for RDMA without SYNC_MEMOPS");
        *(int *)handle = reopen(getpid(), found->file);
        lseek(*(int *)handle,
              (off_t)(address - ((uintptr_t)found->start - offset_for(found->bytes))), SEEK_SET);
    }
    return is_fit ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
