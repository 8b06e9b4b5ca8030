/* Another process of this host, as far as is needed to learn that it has ended. */
#pragma once

#include "base/compiler.h"

/* A container may have new process numbers, and yet the host's /proc. */
bool proc_has_our_numbers(void);

/* Of "pid", "ipc", "net" or "user"; 0 if /proc does not say. */
uint64_t namespace_identity(const char *kind);

/* The kernel gives the first user namespace this identity on every system. */
#define FIRST_USER_NAMESPACE 0xeffffffdU

/* Whether the kernel may refuse our user's other processes a look at our memory and descriptors. */
bool process_may_be_opaque(void);

/* `pid` is in our own namespace. In doubt, the answer is false. */
bool process_has_ended(int pid);
