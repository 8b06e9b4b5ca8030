/* Modules, launches, and the running of a kernel's host version. */
#include "internal.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAUSE_MAX (500 * MICROSECOND)

enum { NAME_BYTES = 96, PARAMETER_BYTES = 4096, FATBIN_MAGIC = 0x50ed55ba, RANGES_KEPT = 8 };

struct CUmod_st {
    struct object object;
    CUfunction functions;
};

struct CUfunc_st {
    struct object object;
    char name[NAME_BYTES];
    void (*host_version)(const struct kernel_thread *thread);
    bool (*waits_for_host)(const struct kernel_thread *thread);
    size_t parameter_bytes;
    bool runs_by_block, is_loaded;
    CUfunction next;
};

/* The launch that this thread runs or asks about. */
static _Thread_local struct {
    CUfunction function;
    jmp_buf *escape; /* NULL unless it runs */
    uint64_t first_pause;

    /* Kernels come back to the same few allocations, which they then reach without the mutex. */
    struct range {
        uintptr_t start, end;
        char *alias;
    } ranges[RANGES_KEPT];
    size_t range_count;
    uint64_t allocations_removed;
} kernel;

const char *kernel_name(const struct operation *launch)
{
    return launch->function->name;
}

static char *reach_with_mutex(uintptr_t address, size_t bytes)
{
    const struct allocation *found = allocation_at(address);

    if (!found)
        undefined("a kernel touches memory that the GPU cannot reach (%s)", kernel.function->name);
    if (found->context != kernel.function->object.context && !found->is_portable &&
        found->kind != MANAGED)
        undefined("a kernel touches %s (%s)",
                  is_pinned(found) ? "memory that another context has pinned and is not portable"
                                   : "device memory of another context",
                  kernel.function->name);
    return reach(address, bytes);
}

static char *reach_from_kernel(uintptr_t address, size_t bytes)
{
    uint64_t removed = atomic_load_explicit(&allocations_removed, memory_order_relaxed);

    if (removed != kernel.allocations_removed) {
        kernel.allocations_removed = removed;
        kernel.range_count = 0;
    }
    for (size_t i = 0; i < kernel.range_count && i < RANGES_KEPT; i++) {
        const struct range *range = &kernel.ranges[i];

        if (address >= range->start && address < range->end && bytes <= range->end - address)
            return range->alias + (address - range->start);
    }
    pthread_mutex_lock(&driver_mutex);
    char *alias = reach_with_mutex(address, bytes);
    const struct allocation *found = allocation_at(address);

    kernel.ranges[kernel.range_count++ % RANGES_KEPT] = (struct range){
        (uintptr_t)found->start, (uintptr_t)found->start + found->bytes, found->alias};
    pthread_mutex_unlock(&driver_mutex);
    return alias;
}

static struct kernel_thread first_thread(const struct operation *launch)
{
    unsigned threads = launch->function->runs_by_block ? 1 : launch->threads;

    return (struct kernel_thread){launch->parameter, .count = (uint64_t)launch->blocks * threads,
                                  .blocks = launch->blocks, .threads = threads};
}

bool kernel_waits_for_host(const struct operation *launch)
{
    struct kernel_thread thread = first_thread(launch);

    kernel.function = launch->function;
    thread.reach = reach_with_mutex;
    return launch->function->waits_for_host && launch->function->waits_for_host(&thread);
}

static void run_grid(const struct operation *launch)
{
    struct kernel_thread thread = first_thread(launch);

    thread.reach = reach_from_kernel;
    for (; thread.row < launch->rows; thread.row++) {
        thread.index = 0;
        for (thread.block = 0; thread.block < thread.blocks; thread.block++)
            for (thread.thread = 0; thread.thread < thread.threads; thread.thread++, thread.index++)
                launch->function->host_version(&thread);
    }
}

void run_kernel(const struct operation *launch)
{
    jmp_buf escape;

    kernel.function = launch->function;
    kernel.escape = &escape;
    kernel.first_pause = 0;
    kernel.range_count = 0;
    if (!setjmp(escape))
        run_grid(launch);
    kernel.escape = NULL;
}

/* It sleeps, and the longer the wait the longer, since ranks and queues outnumber the cores. */
void pause_since(uint64_t since, const char *who)
{
    uint64_t waited = clock_now() - since;

    if (waited > PAUSE_MAX && waited > patience()) {
        pthread_mutex_lock(&driver_mutex);
        give_up(who);
    }
    sleep_for(waited / 32 < PAUSE_MAX ? waited / 32 + 1 : PAUSE_MAX);
}

/* A reset drains first, so only a failure can find a kernel still running. */
void mock_pause(void)
{
    if (!kernel.escape)
        undefined("mock_pause is called outside the host version of a kernel");
    if (kernel.function->object.context->has_failed)
        longjmp(*kernel.escape, 1);
    if (!kernel.first_pause)
        kernel.first_pause = clock_now();
    pause_since(kernel.first_pause, kernel.function->name);
}

/* The layout of an image is not documented, but is the same in CUDA 12 and 13. */
static bool has_code_for(const char *image, uint32_t architecture)
{
    enum { MACHINE_CODE = 2 };
    struct part {
        uint16_t kind, version;
        uint32_t header_bytes;
        uint64_t bytes;
        uint32_t unknown[3], architecture;
    } whole, part;

    memcpy(&whole, image, sizeof whole);
    for (uint64_t offset = 0; offset < whole.bytes; offset += part.header_bytes + part.bytes) {
        memcpy(&part, image + offsetof(struct part, unknown) + offset, sizeof part);
        if (part.kind == MACHINE_CODE && part.architecture == architecture)
            return true;
    }
    return false;
}

static void *find_symbol(const char *prefix, const char *name)
{
    char symbol[2 * NAME_BYTES];

    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    return dlsym(RTLD_DEFAULT, symbol);
}

static CUfunction create_function(CUmodule module, const char *name)
{
    void *host_version = find_symbol("host_version_of_", name);
    void *waits_for_host = find_symbol("waits_for_host_", name);
    const size_t *parameter_bytes = find_symbol("parameter_of_", name);
    const bool *runs_by_block = find_symbol("runs_by_block_", name);
    const char *loading = getenv("CUDA_MODULE_LOADING");

    if (!host_version || !parameter_bytes || *parameter_bytes > PARAMETER_BYTES)
        return NULL;
    CUfunction function = create_object(FUNCTION, module->object.context, sizeof *function);

    snprintf(function->name, sizeof function->name, "%s", name);
    memcpy(&function->host_version, &host_version, sizeof host_version);
    memcpy(&function->waits_for_host, &waits_for_host, sizeof waits_for_host);
    function->parameter_bytes = *parameter_bytes;
    function->runs_by_block = runs_by_block && *runs_by_block;
    function->is_loaded = loading && strcmp(loading, "EAGER") == 0;
    function->next = module->functions;
    return module->functions = function;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    unsigned architecture = trait_number("sm_");

    ENTER(cuModuleLoadData);
    if (__builtin_bswap32(*(const uint32_t *)image) != FATBIN_MAGIC)
        return CUDA_ERROR_INVALID_IMAGE;
    if (architecture && !has_code_for(image, architecture))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = create_object(MODULE, current_context(), sizeof **module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER(cuModuleGetFunction);
    TRY(check_object(&call, module, MODULE));
    CUfunction found = module->functions;

    while (found && strcmp(found->name, name) != 0)
        found = found->next;
    if (!found && !(found = create_function(module, name)))
        return CUDA_ERROR_NOT_FOUND;
    *function = found;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned rows, unsigned layers,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void **parameters, void **extra)
{
    ENTER(cuLaunchKernel);
    TRY(check_object(&call, function, FUNCTION));
    if (function->object.context != current_context() || !blocks || !rows || rows > 65535 ||
        !threads || threads > 1024 || layers * threads_y * threads_z != 1 || shared_bytes || extra)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(resolve_stream(&call, &stream));
    if (!function->is_loaded) {
        call.name = "cuLaunchKernel (" FIRST_LAUNCH ")";
        TRY(lock_for_step(&call, current_context(), FIRST_LAUNCH));
        function->is_loaded = true;
    }
    return submit(&call, stream,
                  &(struct operation){LAUNCH, .bytes = function->parameter_bytes,
                                      .function = function, .rows = rows, .blocks = blocks,
                                      .threads = threads, .parameter = parameters[0]});
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
