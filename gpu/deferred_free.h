/*
 * Freeing and unmapping wait for the program's kernels, so a thread does them that nobody waits
 * for. It takes its jobs in order, and exists only while there are any.
 */
#pragma once

#include "gpu.h"

void janitor_release(struct gpu *gpu, void *start);
uint64_t janitor_unmap(struct gpu *gpu, char *start);
bool janitor_has_done(uint64_t job);

/* Returns whether it had anything left. */
bool janitor_finish(void);
