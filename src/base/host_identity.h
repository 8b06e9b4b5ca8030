#pragma once

#include <stdint.h>

/* The same number for processes on one host, and a different one on any other. */
uint64_t host_identity(void);
