/* The NUMA node on which allocated memory is to be when it is first touched, by any process. */
#pragma once

#include "base/compiler.h"

/* -1 for anywhere. False if that changes nothing. */
bool numa_prefer(int node);

/* Only a preference, so neither a full node nor a kernel that refuses it is a failure. */
void numa_place(char *start, size_t bytes);
