/*
 * An allocation of device memory that messages lie in. It is registered with an adapter once, as a
 * whole, and all its handles share that. Nothing tells us when the program frees it, so its id is
 * checked at each start, and now and then in between.
 */
#pragma once

#include "base/hash.h"
#include "device/memory.h"

struct allocation {
    struct gpu_memory memory;
    struct region_set regions;
    struct list users;
    struct hash_node by_id;
    struct list in_all, in_unused;
    bool is_listed;   /* a lookup finds it */
    bool is_pooled;   /* it is a segment of QMP_MEM_DEVICE */
    bool is_exported; /* another rank's GPU may read it */
};

struct allocation_user {
    struct allocation *allocation; /* or NULL */
    struct list node;
    /* The memory has been freed. Unless it is busy, the user is to call allocation_leave. */
    void (*on_freed)(struct allocation_user *user);
};

/* False when out of memory. */
bool allocation_join(struct allocation_user *user, const struct gpu_memory *memory);
void allocation_leave(struct allocation_user *user);

/*
 * After devices_begin_sync. Registers the user's allocation, by DMA-BUF or else through the
 * peer-memory module. False, with an error, if neither works.
 */
bool allocation_register(struct allocation_user *user, struct iface *iface, struct errmsg *err);

/* Moves the user to a record for these bytes alone, which may fit where the whole does not. */
bool allocation_narrow(struct allocation_user *user, char *start, size_t bytes);

/* Asks the driver whether a few of them are still there. It lets go of the lock. */
void allocations_check(void);

/* For a segment of the pool that is about to be freed. */
void allocations_forget(const char *start);

/* When no user is left, and before the interfaces close. */
void allocations_close(void);
