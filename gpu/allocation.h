/* Telling where memory is, allocating it, and sharing it with other processes. */
#pragma once

#include "gpu.h"

enum location memory_locate(const void *address, struct gpu_memory *memory, struct errmsg *err);
uint64_t memory_id_of(const void *address);

void *memory_allocate(struct gpu *gpu, size_t bytes, struct errmsg *err);
bool memory_pin(struct gpu *gpu, void *start, size_t bytes, struct errmsg *err);
void memory_unpin(struct gpu *gpu, void *start);

bool memory_export(const struct gpu_memory *memory, struct gpu_export *export, struct errmsg *err);
char *memory_map(struct gpu *gpu, const struct gpu_export *export, struct errmsg *err);
