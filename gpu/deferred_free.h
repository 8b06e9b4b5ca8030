/*
 * cuMemFree and cuIpcCloseMemHandle wait for the program's kernels, so a background thread calls
 * them. It takes its jobs in order, and exists only while there are any.
 */
#pragma once

#include "gpu.h"

void deferred_free(struct gpu *gpu, void *start);
uint64_t deferred_unmap(struct gpu *gpu, char *start);
bool deferred_is_done(uint64_t job);

/* Waits for all jobs, and returns whether any were left. */
bool deferred_finish(void);
