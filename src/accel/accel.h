/* What the layers above use of GPUs. A program without one pays one test for each declaration. */
#pragma once

#include "device/memory.h"
#include "handle/handle.h"

/* ---- declare.c and gpu_sum.c. Those with an `err` may let go of the lock. ---- */

/* For a buffer that device_locate has found on a GPU. NULL, with an error, if memory runs out. */
struct handle *accel_declare(const struct request_params *params, const struct layout *layout,
                             const struct gpu_memory *memory, struct errmsg *err);
struct handle *accel_declare_sum(struct comm *comm, const struct layout *layout,
                                 const struct gpu_memory *memory, struct errmsg *err);

/* Gives each request of an idle handle its new base. If one is unusable, nothing changes. */
bool accel_move(struct handle *handle, void *const bases[], struct errmsg *err);

/* Before an idle handle is bound, and after it has been moved. False if memory runs out. */
bool accel_prepare_for_replay(struct handle *handle, struct errmsg *err);

/* What the program has declared. The request's own layout has only the length for sure. */
const struct layout *accel_declared_layout(const struct request *request);

/* NULL for a sum in host memory. */
struct device *accel_device_of_sum(const struct declared_sum *sum);

/* Whether any of its buffers is on this GPU. */
bool accel_uses_device(const struct handle *handle, const struct device *device);

/* False also once a buffer is known to have been freed. */
bool accel_is_prepared(const struct handle *handle);

void accel_prepare_slowly(struct handle *handle);

/* The program's thread calls it before each start. It lets go of the lock. */
static inline void accel_prepare(struct handle *handle)
{
    if (handle->flags & REQUEST_ON_GPU)
        accel_prepare_slowly(handle);
}

/* ---- progress.c ---- */

/* Whether a stream or a message is known to be waiting. */
bool accel_is_waiting(void);

/* A GPU wakes nobody when it is done, or wants something. */
bool accel_needs_polling(void);
void accel_tick(uint64_t now);

/*
 * What only a thread of the program may do, since it calls the driver without the lock. The first
 * is for each turn of a wait, and the second for the end of each call.
 */
void accel_in_wait(void);
void accel_on_return(void);

/*
 * Maps, unmaps and frees what is due, in a call whose program knows that it may synchronize. Other
 * calls do so too, but not while a graph or a kernel may be waiting.
 */
void accel_synchronize(void);

/* For finalize, before and after its count of the messages that are in flight. */
void accel_start_all(void);
void accel_finish_all(void);
