/* The NUMA node on which allocated memory is to be when it is first touched, by any process. */
#pragma once

#include "base/compiler.h"

/* -1 for anywhere. False if that changes nothing. */
bool numa_prefer(int node);

/* Only a preference, so a full node is no failure; nor is a kernel that will not have it. */
void numa_place(char *start, size_t bytes);
