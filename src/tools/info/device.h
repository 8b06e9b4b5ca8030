/* The GPU with which a rank takes part in a check. */
#pragma once

#include "base/compiler.h"

/* The first ranks of a host take one GPU each. A failure becomes a note. */
void device_open(size_t local_rank);
bool device_is_open(void);

/* To or from it. */
void device_copy(void *to, const void *from, size_t bytes);
