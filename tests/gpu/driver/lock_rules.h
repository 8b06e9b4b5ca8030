/* What each call does with its context's lock. The mock obeys it, and gpu_probe checks a driver. */
#pragma once

#include <string.h>

/* Steps within a call that have rules of their own. */
#define FIRST_LAUNCH "the first launch of a kernel"
#define FULL_QUEUE "a full queue"
#define TEARDOWN "the end of a context"

enum {
    WRITES = 1 << 0,    /* It takes the lock for writing. */
    DRAINS = 1 << 1,    /* It then waits for all queued work of the context. */
    UNSAFE = 1 << 2,    /* It is "potentially unsafe" during a capture. */
    UNCOUNTED = 1 << 3, /* It touches only the calling thread's state. */
};

/*
 * NVIDIA does not document which calls lock or drain, so this table assumes the worst. A call that
 * needs a context and is not marked WRITES takes the lock for reading.
 */
static const struct {
    const char *name;
    unsigned rules;
} lock_rules[] = {
    {"cuMemAlloc", WRITES | DRAINS | UNSAFE},
    {"cuMemAllocManaged", WRITES | DRAINS | UNSAFE},
    {"cuMemFree", WRITES | DRAINS | UNSAFE},
    {"cuMemUnmap", WRITES | DRAINS | UNSAFE},
    {"cuMemHostAlloc", WRITES | DRAINS | UNSAFE},
    {"cuMemFreeHost", WRITES | DRAINS | UNSAFE},
    {"cuMemHostRegister", WRITES | DRAINS | UNSAFE},
    {"cuMemHostUnregister", WRITES | DRAINS | UNSAFE},
    {"cuIpcOpenMemHandle", WRITES | DRAINS | UNSAFE},
    {"cuIpcCloseMemHandle", WRITES | DRAINS | UNSAFE},
    {"cuModuleLoadData", WRITES | DRAINS | UNSAFE},
    {"cuStreamCreate", WRITES | DRAINS},
    {"cuStreamCreateWithPriority", WRITES | DRAINS},
    {FIRST_LAUNCH, WRITES | DRAINS},
    {FULL_QUEUE, WRITES},
    {TEARDOWN, WRITES | DRAINS},
    {"cuMemCreate", UNSAFE},
    {"cuMemMap", UNSAFE},
    {"cuStreamQuery", UNSAFE},
    {"cuStreamSynchronize", UNSAFE},
    {"cuEventQuery", UNSAFE},
    {"cuEventSynchronize", UNSAFE},
    {"cuCtxSynchronize", UNSAFE},
    {"cuCtxPushCurrent", UNCOUNTED},
    {"cuCtxPopCurrent", UNCOUNTED},
    {"cuCtxGetCurrent", UNCOUNTED},
    {"cuThreadExchangeStreamCaptureMode", UNCOUNTED},
    {"cuGetProcAddress", UNCOUNTED},
};

static inline unsigned rules_of(const char *name)
{
    for (size_t i = 0; i < sizeof lock_rules / sizeof *lock_rules; i++)
        if (strcmp(name, lock_rules[i].name) == 0)
            return lock_rules[i].rules;
    return 0;
}
