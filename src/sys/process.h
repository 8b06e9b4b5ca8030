/* Another process of this host, as far as is needed to learn that it has ended. */
#pragma once

#include "base/compiler.h"

/* A container may have new process numbers, and yet the host's /proc. */
bool proc_has_our_numbers(void);

/* Of "pid", "ipc" or "net"; 0 if /proc does not say. */
uint64_t namespace_identity(const char *kind);

/* `pid` is in our own namespace. In doubt, the answer is false. */
bool process_has_ended(int pid);
