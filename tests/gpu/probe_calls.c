/* The calls that are probed, and what they need. */
#include "probe.h"

#include "driver/lock_rules.h"
#include "probe_gate.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Several times what a hardware queue is known to hold. */
enum { LAUNCHES_MAX = 8192 };

extern const unsigned long long probe_image[];

void must(CUresult result, const char *call)
{
    const char *words = NULL;

    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorString(result, &words);
    fprintf(stderr, "gpu_probe: %s: %s (error %d)\n", call, words ? words : "unknown", (int)result);
    _exit(EXIT_FAILURE);
}

CUcontext open_context(void)
{
    CUcontext context;
    CUdevice device;

    MUST(cuInit(0));
    MUST(cuDeviceGet(&device, 0));
    MUST(cuDevicePrimaryCtxRetain(&context, device));
    MUST(cuCtxSetCurrent(context));
    return context;
}

static CUresult launch(CUfunction kernel, struct gate *gate, CUstream stream)
{
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&gate}, NULL);
}

CUresult launch_spin(const struct fixture *fixture, struct gate *gate, CUstream stream)
{
    return launch(fixture->spin, gate, stream);
}

/* Whatever the trial itself uses is used once here, so that only the probed call is a first. */
void open_fixture(struct fixture *fixture)
{
    void *pinned;

    fixture->context = open_context();
    MUST(cuStreamCreate(&fixture->parked, CU_STREAM_NON_BLOCKING));
    MUST(cuStreamCreate(&fixture->other, CU_STREAM_NON_BLOCKING));
    MUST(cuStreamCreate(&fixture->copying, CU_STREAM_NON_BLOCKING));
    MUST(cuModuleLoadData(&fixture->module, probe_image));
    MUST(cuModuleGetFunction(&fixture->spin, fixture->module, "spin"));
    MUST(cuMemAlloc(&fixture->buffer, BUFFER_BYTES));
    MUST(cuMemAlloc(&fixture->subject, BUFFER_BYTES));
    MUST(cuMemHostAlloc(&pinned, 2 * sizeof *fixture->gate,
                        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    fixture->gate = pinned;
    *fixture->gate = (struct gate){0};
    fixture->pages =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(fixture->pages == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS);
    MUST(launch_spin(fixture, NULL, fixture->parked));
    MUST(copy_a_little(fixture));
    MUST(cuCtxSynchronize());
}

CUresult copy_a_little(struct fixture *fixture)
{
    return cuMemcpyAsync((uintptr_t)(fixture->gate + 1), fixture->buffer, sizeof *fixture->gate,
                         fixture->copying);
}

CUresult export_dma_buf(CUdeviceptr address)
{
    int file;
    CUresult result =
        cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);

    if (result == CUDA_SUCCESS)
        result = cuMemGetHandleForAddressRange(&file, address, BUFFER_BYTES,
                                               CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    if (result == CUDA_SUCCESS)
        close(file);
    return result;
}

/* ---- The calls ---- */

static CUresult get_attributes(struct fixture *fixture)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_BUFFER_ID};
    unsigned long long id;
    unsigned type;

    return cuPointerGetAttributes(2, names, (void *[]){&type, &id}, fixture->subject);
}

static CUresult create_event(UNUSED struct fixture *fixture)
{
    return cuEventCreate(&(CUevent){NULL}, CU_EVENT_DISABLE_TIMING);
}

static CUresult export_for_ipc(struct fixture *fixture)
{
    return cuIpcGetMemHandle(&(CUipcMemHandle){{0}}, fixture->subject);
}

static CUresult try_dma_buf(struct fixture *fixture)
{
    return export_dma_buf(fixture->buffer);
}

static CUresult export_for_rdma(struct fixture *fixture)
{
    return export_dma_buf(fixture->subject);
}

static CUresult open_mapping(struct fixture *fixture)
{
    return cuIpcOpenMemHandle(&fixture->subject, fixture->exported,
                              CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static CUresult close_mapping(struct fixture *fixture)
{
    return cuIpcCloseMemHandle(fixture->subject);
}

static CUresult allocate(struct fixture *fixture)
{
    return cuMemAlloc(&fixture->subject, BUFFER_BYTES);
}

static CUresult release(struct fixture *fixture)
{
    return cuMemFree(fixture->subject);
}

static CUresult allocate_pinned(UNUSED struct fixture *fixture)
{
    return cuMemHostAlloc(&(void *){NULL}, BUFFER_BYTES, CU_MEMHOSTALLOC_PORTABLE);
}

static CUresult pin(struct fixture *fixture)
{
    return cuMemHostRegister(fixture->pages, BUFFER_BYTES, CU_MEMHOSTREGISTER_PORTABLE);
}

static CUresult unpin(struct fixture *fixture)
{
    return cuMemHostUnregister(fixture->pages);
}

static CUresult load_module(UNUSED struct fixture *fixture)
{
    return cuModuleLoadData(&(CUmodule){NULL}, probe_image);
}

/* Either of the two calls may be the one that loads it. */
static CUresult launch_first(struct fixture *fixture)
{
    CUfunction kernel;
    CUresult result = cuModuleGetFunction(&kernel, fixture->module, "latecomer");

    return result == CUDA_SUCCESS ? launch(kernel, NULL, fixture->other) : result;
}

static CUresult create_stream(UNUSED struct fixture *fixture)
{
    return cuStreamCreate(&(CUstream){NULL}, CU_STREAM_NON_BLOCKING);
}

static CUresult fill_queue(struct fixture *fixture)
{
    CUresult result = CUDA_SUCCESS;

    for (int i = 0; i < LAUNCHES_MAX && result == CUDA_SUCCESS && !fixture->is_released; i++)
        result = launch_spin(fixture, NULL, fixture->parked);
    return result;
}

/* Those that are assumed not to block come first, in case the time runs out. */
const struct probed_call probed_calls[] = {
    {"cuPointerGetAttributes", NULL, get_attributes},
    {"cuEventCreate", NULL, create_event},
    {"cuIpcGetMemHandle", NULL, export_for_ipc},
    {"cuMemGetHandleForAddressRange", NULL, export_for_rdma, try_dma_buf},
    {"cuIpcOpenMemHandle", NULL, open_mapping},
    {"cuIpcCloseMemHandle", NULL, close_mapping, open_mapping},
    {"cuMemAlloc", NULL, allocate},
    {"cuMemFree", NULL, release},
    {"cuMemHostAlloc", NULL, allocate_pinned},
    {"cuMemHostRegister", NULL, pin},
    {"cuMemHostUnregister", NULL, unpin, pin},
    {"cuModuleLoadData", NULL, load_module},
    {"first_launch", FIRST_LAUNCH, launch_first},
    {"cuStreamCreate", NULL, create_stream},
    {"full_queue", FULL_QUEUE, fill_queue},
};

_Static_assert(COUNT_OF(probed_calls) == PROBED_CALLS, "probe.h has the number of calls");
