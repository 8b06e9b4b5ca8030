/*
 * Gives buffer.c its device memory. With TEST_MEMORY=device, the buffers that cases ask for on the
 * host are on a GPU; with "mixed", only those of even ranks. With TEST_ON_STREAM, their starts and
 * waits go through a stream.
 */
#include "gpu_support.h"
#include "kernels.h"

#include <QMP_profiling.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { VIRTUAL_UNIT = 2 * MIB };

extern const unsigned long long test_image[];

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

void settle(void)
{
    for (int i = 0; i < 4; i++)
        CHECK_OK(QMP_barrier());
}

struct ring_pair declare_on_gpu(enum shape shape, size_t bytes)
{
    return ring_pair_declare(buffer_create(DEVICE_PLAIN, shape, bytes),
                             buffer_create(DEVICE_PLAIN, shape, bytes));
}

CUfunction load_kernel(const char *name)
{
    CUfunction kernel;
    CUmodule module;

    need_gpu();
    CHECK_CUDA(cuModuleLoadData(&module, test_image));
    CHECK_CUDA(cuModuleGetFunction(&kernel, module, name));
    return kernel;
}

void launch(CUfunction kernel, void *parameter)
{
    CHECK_CUDA(cuLaunchKernel(kernel, 7, 1, 1, 128, 1, 1, 0, test_stream(), &parameter, NULL));
}

/* The last bytes of the storage are outside any layout. */
void launch_copy(CUfunction copy_words, const struct buffer *to, const struct buffer *from)
{
    launch(copy_words, &(struct words_copy){(uintptr_t)to->storage, (uintptr_t)from->storage,
                                            from->storage_bytes / sizeof(uint32_t)});
}

void start_and_wait_on_stream(QMP_msghandle_t handle)
{
    CHECK_OK(QMP_start_on_stream(handle, test_stream()));
    CHECK_OK(QMP_wait_on_stream(handle, test_stream()));
}

void begin_capture(void)
{
    CHECK_CUDA(cuStreamBeginCapture(test_stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraphExec end_capture(void)
{
    CUgraphExec executable;
    CUgraph graph;

    CHECK_CUDA(cuStreamEndCapture(test_stream(), &graph));
    CHECK_CUDA(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK_CUDA(cuGraphDestroy(graph));
    return executable;
}

/* While a graph may be waiting, packs go to the work queue, and are not counted as launches. */
void await_graphs_end(void)
{
    struct ring_pair pair = declare_on_gpu(SHORT_STRIDED, SHAPE_UNIT);
    double start = QMP_time();

    for (int waiting = 1; waiting;) {
        uint64_t launches = counter("gpu_launches");

        ring_pair_run(&pair, TOGETHER);
        waiting = counter("gpu_launches") == launches;
        CHECK_OK(QMP_sum_int(&waiting));
        CHECK(QMP_time() < start + 30);
    }
    ring_pair_free(&pair);
}

static bool is_on_stream(void)
{
    return getenv("TEST_ON_STREAM") != NULL;
}

QMP_status_t QMP_start(QMP_msghandle_t handle)
{
    return is_on_stream() ? PQMP_start_on_stream(handle, test_stream()) : PQMP_start(handle);
}

QMP_status_t QMP_wait(QMP_msghandle_t handle)
{
    if (is_on_stream()) {
        CHECK_OK(PQMP_wait_on_stream(handle, test_stream()));
        CHECK_CUDA(cuStreamSynchronize(test_stream()));
    }
    return PQMP_wait(handle);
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
