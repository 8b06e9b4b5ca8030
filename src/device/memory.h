/* The memory of GPUs: telling it from the host's, and the pools on each GPU and pinned for it. */
#pragma once

#include "device/device.h"
#include "dt/layout.h"

enum location device_locate_slowly(const struct layout *layout, struct gpu_memory *memory,
                                   struct errmsg *err);

/* Where a layout is. `memory` is the allocation of its first byte. It may let go of the lock. */
static inline enum location device_locate(const struct layout *layout, struct gpu_memory *memory,
                                          struct errmsg *err)
{
    return gpus && layout->bytes ? device_locate_slowly(layout, memory, err) : LOCATION_HOST;
}

/* Running out of memory for the record ends the job. */
struct device *device_of(struct gpu *gpu);

/* After devices_begin_sync. Each returns NULL, with an error, if it fails. */
struct block *device_allocate(struct device *device, size_t bytes, size_t alignment,
                              struct errmsg *err);
/* Like any pool memory, adapters register these and neighbours map them. */
struct block *device_allocate_pinned(struct device *device, size_t bytes, struct errmsg *err);
struct segment *device_create_pinned_segment(struct device *device, size_t bytes,
                                             struct errmsg *err);

/* From any thread. The block may be NULL. */
void device_free(struct block *block);

/* Whether memory may be due to go back to a driver. */
bool devices_have_garbage(void);

/* After devices_begin_sync: the next segment that is due, or NULL; and its end. */
struct segment *devices_take_garbage(void);
void device_release(struct segment *segment);

/* False, with an error, if it is known that traffic between the two crosses a host bridge. */
bool device_is_close_to(const char *gpu_name, const char *port, struct errmsg *err);
