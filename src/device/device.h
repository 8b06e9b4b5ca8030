/*
 * What the library keeps for each GPU, and the rules by which it calls the driver.
 *
 * Any thread of the program can hold the driver's lock until all streams are empty, and a stream
 * that waits for a message is not empty until the progress loop has run. So:
 *
 *  1. The call that makes a stream wait also queues the kernels that do all the GPU's work for it.
 *  2. Under the library's lock, the driver is called only to queue work, and only while no stream
 *     can be waiting. A progress thread makes no other calls.
 *  3. All other calls are made by the program's threads, which let go of the lock for them.
 */
#pragma once

#include "gpu.h"
#include "job/lock.h"
#include "mem/device_pool.h"

struct device {
    struct gpu *gpu;
    struct device_pool on_gpu, pinned;
    struct errmsg err; /* of the last segment that could not be had */
    /* Each is NULL until it is needed. */
    struct copier *copier;
    struct staging *staging;
    struct stream_ops *stream_ops;
    struct device *next;
};

struct devices {
    struct device *all;
    size_t stream_starts; /* that have been queued, and not launched */
    size_t stream_waits;  /* that have been queued, and not let go */
    /* Handles that graphs or kernels use. A GPU may be waiting for one at any time. */
    size_t unseen_waits;
    size_t proxies; /* handles whose words the progress loop has to poll, also without a GPU */
    bool is_synchronizing;
};

extern struct devices devices;

/* NULL in builds without one. */
extern const struct gpu_driver *gpus;

/* By rule 2. */
static inline bool devices_take_work(void)
{
    return !devices.stream_waits && !devices.unseen_waits;
}

static inline size_t devices_queued_calls(void)
{
    return devices.stream_starts + devices.stream_waits;
}

/*
 * Whether a call may synchronize although its program has no reason to expect that. Behind a wait
 * it might never end, since the message's partner may depend on what the program does next. So may
 * whatever holds up a start, such as another library's collective.
 */
static inline bool devices_may_synchronize(void)
{
    return !devices_queued_calls() && !devices.unseen_waits;
}

/* By rule 3: `statement` runs without the lock. No packet may be open. */
#define WITHOUT_LOCK(statement) \
    do {                        \
        lock_release();         \
        statement;              \
        lock_acquire();         \
    } while (0)

/*
 * Around the calls that synchronize, and the state that they build or take apart. One thread at a
 * time gets in, and meanwhile no new wait is queued.
 */
void devices_begin_sync(void);
void devices_end_sync(void);

/* Returns when no thread is between the two. */
void devices_await_sync(void);
