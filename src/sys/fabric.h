/* What the kernel knows of the host's fast networks, whether or not any library can drive them. */
#pragma once

#include "base/compiler.h"

enum { FABRIC_NAME_BYTES = 64 };

/* Classes in /sys: RDMA devices, Cray's Aries and Slingshot, and Bull's BXI. */
#define FABRIC_CLASSES "infiniband,gni,cxi,bxi"

/* Finds the name of a device of one of these classes, which are separated by commas. */
bool fabric_find_device(const char *classes, char name[FABRIC_NAME_BYTES]);

/* Raises the soft limit on locked memory to the hard one, and returns it; SIZE_MAX for none. */
size_t lock_limit_raise(void);

extern const char how_to_raise_lock_limit[];

/*
 * Whether a fork leaves registered private memory alone. On older kernels the parent's next write
 * moves it away from the adapter, and the only cure takes those pages from the child.
 */
bool fork_copies_pinned_pages(void);
