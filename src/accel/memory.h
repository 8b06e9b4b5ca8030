/* The memory of GPUs: telling it from the host's, its pools, and its registration with adapters. */
#pragma once

#include "dt/layout.h"
#include "gpu.h"
#include "mem/device_pool.h"
#include "transport.h"

/* NULL in builds without one. */
extern const struct gpu_driver *gpus;

enum location device_locate_slowly(const struct layout *layout, struct gpu_memory *memory,
                                   struct errmsg *err);

/* Where a layout is. `memory` is the allocation of its first byte. */
static inline enum location device_locate(const struct layout *layout, struct gpu_memory *memory,
                                          struct errmsg *err)
{
    return gpus && layout->bytes ? device_locate_slowly(layout, memory, err) : LOCATION_HOST;
}

/* NULL, with an error, if they fail. Blocks of both go back by device_pool_free. */
struct block *device_allocate(struct gpu *gpu, size_t bytes, size_t alignment, struct errmsg *err);
struct block *device_allocate_staging(struct gpu *gpu, size_t bytes, struct errmsg *err);

/* Once no stream waits for us: gives back what was freed meanwhile. */
void device_release_deferred(void);

/* Whether an interface should be given this memory at all. If not, the error says why. */
bool device_suits(const struct iface *iface, const struct gpu_memory *memory, enum rdma_use use,
                  struct errmsg *err);

/* By DMA-BUF, or else through the peer-memory module. NULL, with an error, if neither works. */
struct region *device_register(struct iface *iface, struct gpu *gpu, char *start, size_t bytes,
                               unsigned access, struct errmsg *err);

/* False, with an error, if it is known that traffic between the two crosses a host bridge. */
bool device_is_close_to(const char *gpu_name, const char *port, struct errmsg *err);
