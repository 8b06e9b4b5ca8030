/* What the layers above use of GPUs. A program without one pays one test for each declaration. */
#pragma once

#include "accel/memory.h"
#include "handle/handle.h"

/* ---- declare.c and gpu_sum.c ---- */

/* For a buffer that device_locate has found on a GPU. NULL, with an error, if memory runs out. */
struct handle *accel_declare(const struct request_params *params, const struct layout *layout,
                             const struct gpu_memory *memory, struct errmsg *err);
struct handle *accel_declare_sum(struct comm *comm, const struct layout *layout,
                                 const struct gpu_memory *memory, struct errmsg *err);

/* Gives each request of an idle handle its new base. If one is unusable, nothing changes. */
bool accel_move(struct handle *handle, void *const bases[], struct errmsg *err);

/* What the program has declared. The request's own layout may be a staging buffer. */
const struct layout *accel_declared_layout(const struct request *request);

extern size_t gpu_sums_running;

/* ---- progress.c ---- */

/* A GPU wakes nobody when it is done. */
bool accel_needs_polling(void);
void accel_tick(uint64_t now);

/* For finalize, before and after its count of the messages that are in flight. */
void accel_start_all(void);
void accel_finish_all(void);
