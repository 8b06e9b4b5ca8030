/*
 * Memory that other processes of the same user can map. It has no name in any file system, so it
 * is gone with the last process that uses it, however that ends. Failures leave errno set.
 */
#pragma once

#include "base/compiler.h"

/* A descriptor that is closed on exec, or -1. */
int memory_file_create(const char *label);

/* Opens what process `pid` holds as `descriptor`. That process need not take part. */
int memory_file_open(int pid, int descriptor);

bool memory_file_grow(int descriptor, uint64_t bytes);

/* A mapping that a forked child does not inherit, or NULL. Descriptor -1 gives private memory. */
void *memory_file_map(int descriptor, uint64_t offset, size_t bytes);

/* Returns a range's pages to the system, whoever still maps them. */
void memory_file_discard(int descriptor, uint64_t offset, size_t bytes);
