/* The driver is opened at run time, and its few types are spelt out, so this needs no toolkit. */
#include "device.h"

#include "library.h"
#include "sys/library.h"

#define SYMBOL(member, name)                         \
    {                                                \
        name, offsetof(struct driver, member), false \
    }

static struct driver {
    int (*describe)(int error, const char **words);
    int (*start)(unsigned flags);
    int (*count)(int *devices);
    int (*device)(int *device, int index);
    int (*retain)(void **context, int device);
    int (*use)(void *context);
    int (*allocate)(unsigned long long *start, size_t bytes);
    int (*free)(unsigned long long start);
    int (*pin)(void *start, size_t bytes, unsigned flags);
    int (*unpin)(void *start);
    int (*copy)(unsigned long long to, unsigned long long from, size_t bytes);
    int (*synchronize)(void *stream);
} driver;

static void must(int error, const char *attempt)
{
    const char *words = NULL;

    if (!error)
        return;
    driver.describe(error, &words);
    bench_fatal("CUDA cannot %s: %s (error %d)", attempt, words ? words : "an unknown error",
                error);
}

static bool load_driver(struct errmsg *err)
{
    static const struct library_symbol symbols[] = {
        SYMBOL(describe, "cuGetErrorString"),
        SYMBOL(start, "cuInit"),
        SYMBOL(count, "cuDeviceGetCount"),
        SYMBOL(device, "cuDeviceGet"),
        SYMBOL(retain, "cuDevicePrimaryCtxRetain"),
        SYMBOL(use, "cuCtxSetCurrent"),
        SYMBOL(allocate, "cuMemAlloc_v2"),
        SYMBOL(free, "cuMemFree_v2"),
        SYMBOL(pin, "cuMemHostRegister_v2"),
        SYMBOL(unpin, "cuMemHostUnregister"),
        SYMBOL(copy, "cuMemcpy"),
        SYMBOL(synchronize, "cuStreamSynchronize"),
    };

    return library_load("libcuda.so.1", symbols, COUNT_OF(symbols), &driver, err);
}

bool device_is_present(void)
{
    struct errmsg err;
    int count;

    return load_driver(&err) && !driver.start(0) && !driver.count(&count) && count > 0;
}

static void open_device(const struct options *options)
{
    static void *context;
    int64_t gpu = options->gpu;
    struct errmsg err;
    int count, device;

    if (context)
        return;
    if (!load_driver(&err))
        bench_fatal("--memory %s needs an NVIDIA GPU: %s", memory_names[options->memory], err.text);
    must(driver.start(0), "start");
    must(driver.count(&count), "count the GPUs");
    if (gpu == OPTION_UNSET)
        gpu = count ? library_local_rank() % count : 0;
    else if (gpu >= count)
        bench_fatal("--use_cuda names GPU %d, but this rank sees only %d", (int)gpu, count);
    must(driver.device(&device, (int)gpu), "find a GPU");
    must(driver.retain(&context, device), "open the GPU");
    must(driver.use(context), "use the GPU");
}

char *device_allocate(const struct options *options, size_t bytes)
{
    unsigned long long start;

    open_device(options);
    must(driver.allocate(&start, max_size(bytes, 1)), "allocate a buffer");
    return (char *)(uintptr_t)start;
}

void device_free(char *start)
{
    must(driver.free((uintptr_t)start), "free a buffer");
}

void device_pin(const struct options *options, char *start, size_t bytes)
{
    open_device(options);
    must(driver.pin(start, bytes, 0), "pin a buffer");
}

void device_unpin(char *start)
{
    must(driver.unpin(start), "unpin a buffer");
}

/* A copy to the GPU returns as soon as it has left pageable memory. */
void device_copy(char *to, const char *from, size_t bytes)
{
    if (!bytes)
        return;
    must(driver.copy((uintptr_t)to, (uintptr_t)from, bytes), "copy a buffer");
    must(driver.synchronize(NULL), "finish a copy");
}
