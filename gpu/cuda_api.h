/* The functions of the CUDA driver, each in the version that its type belongs to. */
#pragma once

#include "base/errmsg.h"

#include <cuda.h>
#include <cudaTypedefs.h>

/* The members have no "cu", since cuda.h turns many such names into macros. */
#define CUDA_FUNCTIONS(X)                     \
    X(GetErrorString, 6000)                   \
    X(Init, 2000)                             \
    X(DeviceGet, 2000)                        \
    X(DeviceGetName, 2000)                    \
    X(DeviceGetAttribute, 2000)               \
    X(DeviceGetPCIBusId, 4010)                \
    X(DeviceGetByPCIBusId, 4010)              \
    X(DeviceCanAccessPeer, 4000)              \
    X(DevicePrimaryCtxRetain, 7000)           \
    X(CtxGetCurrent, 4000)                    \
    X(CtxSetCurrent, 4000)                    \
    X(CtxPushCurrent, 4000)                   \
    X(CtxPopCurrent, 4000)                    \
    X(CtxGetDevice, 2000)                     \
    X(CtxSynchronize, 2000)                   \
    X(CtxGetId, 12000)                        \
    X(CtxGetStreamPriorityRange, 5050)        \
    X(PointerGetAttributes, 7000)             \
    X(PointerSetAttribute, 6000)              \
    X(MemAlloc, 3020)                         \
    X(MemFree, 3020)                          \
    X(MemGetAddressRange, 3020)               \
    X(MemHostAlloc, 2020)                     \
    X(MemFreeHost, 2000)                      \
    X(MemHostRegister, 6050)                  \
    X(MemHostUnregister, 4000)                \
    X(MemGetHandleForAddressRange, 11070)     \
    X(IpcGetMemHandle, 4010)                  \
    X(IpcOpenMemHandle, 11000)                \
    X(IpcCloseMemHandle, 4010)                \
    X(ModuleLoadData, 2000)                   \
    X(ModuleGetFunction, 2000)                \
    X(LaunchKernel, 4000)                     \
    X(MemcpyAsync, 4000)                      \
    X(StreamCreateWithPriority, 5050)         \
    X(StreamQuery, 2000)                      \
    X(StreamIsCapturing, 10000)               \
    X(StreamWriteValue32, 11070)              \
    X(StreamWaitValue32, 11070)               \
    X(StreamSynchronize, 2000)                \
    X(StreamGetCtx, 9020)                     \
    X(StreamGetCaptureInfo, 11030)            \
    X(StreamWaitEvent, 3020)                  \
    X(EventCreate, 2000)                      \
    X(EventRecord, 2000)                      \
    X(ThreadExchangeStreamCaptureMode, 10010) \
    X(UserObjectCreate, 11030)                \
    X(UserObjectRelease, 11030)               \
    X(GraphRetainUserObject, 11030)

#define CUDA_POINTER(name, version) PFN_cu##name##_v##version name;

extern struct cuda_api {
    CUDA_FUNCTIONS(CUDA_POINTER)
} cuda;

/* Fills the table if the program has loaded the driver. */
bool cuda_is_in_use(void);

/* Loads and initialises the driver. */
bool cuda_start(struct errmsg *err);

/* False, with `err` set, unless the result is success. */
bool cuda_ok(CUresult result, const char *attempt, struct errmsg *err);

/* Ends the job unless the result is success. */
void cuda_check(CUresult result, const char *attempt);
