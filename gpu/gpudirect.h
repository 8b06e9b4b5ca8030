/* What an adapter needs to read and write device memory. */
#pragma once

#include "gpu.h"

bool gpudirect_is_allowed(const struct gpu_memory *memory, enum rdma_use use, bool is_forced,
                          struct errmsg *err);
int gpudirect_open_dma_buf(struct gpu *gpu, const char *start, size_t bytes, struct errmsg *err);
bool gpudirect_has_peer_memory(void);
void gpudirect_flush(struct gpu *gpu);

size_t gpudirect_list_gpus(struct gpu_summary gpus[], size_t room, struct errmsg *err);
