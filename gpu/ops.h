/* The functions of the driver's table, which gpu.h describes. */
#pragma once

#include "context.h"

/* ---- allocation.c ---- */

enum location memory_locate(const void *address, struct gpu_memory *memory, struct errmsg *err);
uint64_t memory_id_of(const void *address);

void *memory_allocate(struct gpu *gpu, size_t bytes, struct errmsg *err);
bool memory_pin(struct gpu *gpu, void *start, size_t bytes, struct errmsg *err);
void memory_unpin(struct gpu *gpu, void *start);

bool memory_export(const struct gpu_memory *memory, struct gpu_export *export, struct errmsg *err);
char *memory_map(struct gpu *gpu, const struct gpu_export *export, struct errmsg *err);

/* ---- deferred_free.c ---- */

void deferred_free(struct gpu *gpu, void *start);
uint64_t deferred_unmap(struct gpu *gpu, char *start);
bool deferred_is_done(uint64_t job);

/* Waits for all jobs, and returns whether any were left. */
bool deferred_finish(void);

/* ---- gpudirect.c ---- */

bool gpudirect_is_allowed(const struct gpu_memory *memory, enum rdma_use use, bool is_forced,
                          struct errmsg *err);
int gpudirect_open_dma_buf(struct gpu *gpu, const char *start, size_t bytes, struct errmsg *err);
bool gpudirect_has_peer_memory(void);
void gpudirect_flush(struct gpu *gpu);

size_t gpudirect_list_gpus(struct gpu_summary gpus[], size_t room, struct errmsg *err);

/* ---- queue.c ---- */

bool queue_load_kernels(struct gpu *gpu, struct errmsg *err);
void queue_pack(struct gpu *gpu, enum gpu_queue which, const struct pack_desc *desc);
void queue_copy(struct gpu *gpu, enum gpu_queue which, void *to, const void *from, size_t bytes);
uint32_t queue_record_event(struct gpu *gpu, enum gpu_queue which);
bool queue_query_event(struct gpu *gpu, enum gpu_queue which, uint32_t event);
void queues_tick(uint64_t now);

bool program_stream_write(void *stream, _Atomic uint32_t *flag, uint32_t value, struct errmsg *err);
bool program_stream_wait(void *stream, _Atomic uint32_t *flag, uint32_t value, struct errmsg *err);
