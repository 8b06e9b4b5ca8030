/* Work on the library's own streams, and flags on the program's. */
#pragma once

#include "gpu.h"

bool queue_load_kernels(struct gpu *gpu, struct errmsg *err);
void queue_pack(struct gpu *gpu, enum gpu_queue which, const struct pack_desc *desc);
void queue_copy(struct gpu *gpu, enum gpu_queue which, void *to, const void *from, size_t bytes);
uint32_t queue_record_event(struct gpu *gpu, enum gpu_queue which);
bool queue_query_event(struct gpu *gpu, enum gpu_queue which, uint32_t event);
void queues_tick(uint64_t now);

bool program_stream_write(void *stream, _Atomic uint32_t *flag, uint32_t value, struct errmsg *err);
bool program_stream_wait(void *stream, _Atomic uint32_t *flag, uint32_t value, struct errmsg *err);
