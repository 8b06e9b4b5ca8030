#pragma once

#include <stdint.h>

/* The same number for processes on one host, and a different one on any other. */
uint64_t host_identity(void);

/* The same for processes that have the same network interfaces, whatever their host names. */
uint64_t network_stack_identity(void);
