/* The look-up of functions. It acts like a driver for CUDA 12.0. */
#include "internal.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* The version that brought the form which the mock has. It serves no earlier form. */
static const struct {
    const char *name;
    int version;
    const char *suffix;
} forms[] = {
    {"cuCtxGetId", 12000, ""},
    {"cuCtxPopCurrent", 4000, "_v2"},
    {"cuCtxPushCurrent", 4000, "_v2"},
    {"cuDevicePrimaryCtxRelease", 11000, "_v2"},
    {"cuDevicePrimaryCtxReset", 11000, "_v2"},
    {"cuEventDestroy", 4000, "_v2"},
    {"cuGetProcAddress", 12000, "_v2"},
    {"cuGraphDestroy", 10000, ""},
    {"cuGraphExecDestroy", 10000, ""},
    {"cuGraphInstantiateWithFlags", 11040, ""},
    {"cuGraphLaunch", 10000, ""},
    {"cuGraphRetainUserObject", 11030, ""},
    {"cuIpcOpenMemHandle", 11000, "_v2"},
    {"cuMemAlloc", 3020, "_v2"},
    {"cuMemFree", 3020, "_v2"},
    {"cuMemGetAddressRange", 3020, "_v2"},
    {"cuMemHostRegister", 6050, "_v2"},
    {"cuMemsetD8", 3020, "_v2"},
    {"cuMemsetD8Async", 3020, ""},
    {"cuStreamBeginCapture", 10010, "_v2"},
    {"cuStreamDestroy", 4000, "_v2"},
    {"cuStreamEndCapture", 10000, ""},
    {"cuStreamGetCaptureInfo", 11030, "_v2"},
    {"cuStreamGetCtx", 9020, ""},
    {"cuStreamIsCapturing", 10000, ""},
    {"cuStreamWaitEvent", 3020, ""},
    {"cuStreamWaitValue32", 11070, "_v2"},
    {"cuStreamWriteValue32", 11070, "_v2"},
    {"cuThreadExchangeStreamCaptureMode", 10010, ""},
    {"cuUserObjectCreate", 11030, ""},
    {"cuUserObjectRelease", 11030, ""},
};

static void *find_function(const char *name, int version)
{
    const char *suffix = "";
    char symbol[64];

    if (has_trait("old_driver") && strstr(name, "Value32"))
        return NULL;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        if (strcmp(name, forms[i].name) != 0)
            continue;
        if (version < forms[i].version)
            return NULL;
        suffix = forms[i].suffix;
    }
    snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
    return dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), symbol);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    /* This comes first so that the loader's lock is not taken under the mutex. */
    void *found = find_function(name, version);

    BEGIN(cuGetProcAddress);
    if (version > 12000 || flags > CU_GET_PROC_ADDRESS_LEGACY_STREAM || status)
        return CUDA_ERROR_INVALID_VALUE;
    *function = found;
    return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
