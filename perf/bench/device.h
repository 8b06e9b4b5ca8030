/* Memory on a GPU, as cudaMalloc gives it. The ranks of a host take its GPUs in turn. */
#pragma once

#include "options.h"

bool device_is_present(void);

/* A failure of any of these ends the job. */
char *device_allocate(const struct options *options, size_t bytes);
void device_free(char *start);

/* For memory of the host, as cudaHostRegister does. */
void device_pin(const struct options *options, char *start, size_t bytes);
void device_unpin(char *start);

/* To or from the GPU. The data is in place when it returns. */
void device_copy(char *to, const char *from, size_t bytes);
