/* The functions of the driver's table, which gpu.h describes. */
#pragma once

#include "context.h"

/* ---- allocation.c ---- */

enum location memory_locate(const void *address, struct gpu_memory *memory, struct errmsg *err);
uint64_t memory_id_of(const void *address);

void *memory_allocate(struct gpu *gpu, size_t bytes, struct errmsg *err);
void memory_release(struct gpu *gpu, void *start);
void *memory_allocate_pinned(struct gpu *gpu, size_t bytes, struct errmsg *err);
void memory_release_pinned(struct gpu *gpu, void *start);
bool memory_pin(struct gpu *gpu, void *start, size_t bytes, struct errmsg *err);
void memory_unpin(struct gpu *gpu, void *start);

bool memory_export(const struct gpu_memory *memory, struct gpu_export *export, struct errmsg *err);
char *memory_map(struct gpu *gpu, const struct gpu_export *export, struct errmsg *err);
void memory_unmap(struct gpu *gpu, char *start);

/* ---- gpudirect.c ---- */

bool gpudirect_is_allowed(const struct gpu_memory *memory, enum rdma_use use, bool is_forced,
                          struct errmsg *err);
int gpudirect_open_dma_buf(struct gpu *gpu, const char *start, size_t bytes, struct errmsg *err);
bool gpudirect_has_peer_memory(void);

size_t gpudirect_list_gpus(struct gpu_summary gpus[], size_t room, struct errmsg *err);

/* ---- queue.c ---- */

bool queue_create_all(struct gpu *gpu, struct errmsg *err);
bool queue_load_kernels(struct gpu *gpu, struct errmsg *err);
void queue_check(struct gpu *gpu);
void queue_synchronize(struct gpu *gpu);
void queue_upload(struct gpu *gpu, void *to, const void *from, size_t bytes);
void queue_copy(struct gpu *gpu, enum gpu_queue queue, void *to, const void *from, size_t bytes);
void queue_pack(struct gpu *gpu, enum gpu_queue queue, const struct pack_batch *batch,
                unsigned count);
void queue_serve(struct gpu *gpu, enum gpu_queue queue, const struct serve_params *params);
void queue_write(struct gpu *gpu, enum gpu_queue queue, uint32_t *word, uint32_t value);
void queue_await(struct gpu *gpu, enum gpu_queue queue, const uint32_t *word, uint32_t value);

/* The context must be current. It does nothing if there is one already. */
bool stream_create(CUstream *stream, struct errmsg *err);

struct grid {
    unsigned blocks, rows, threads;
};

#define ONE_THREAD ((struct grid){1, 1, 1})
#define SERVE_GRID ((struct grid){SERVE_BLOCKS, 1, SERVE_THREADS})

/* The context must be current. Each kernel has one parameter. */
CUresult kernel_launch(const struct context *context, enum kernel kernel, struct grid grid,
                       const void *parameter, CUstream stream);

/* ---- program_stream.c ---- */

bool program_stream_find(void *handle, struct gpu_stream *stream, struct errmsg *err);
bool program_stream_write(const struct gpu_stream *stream, uint32_t *word, uint32_t value,
                          struct errmsg *err);
bool program_stream_count_start(const struct gpu_stream *stream, struct graph_counts *counts,
                                struct errmsg *err);
bool program_stream_serve(const struct gpu_stream *stream, const struct serve_params *params,
                          struct errmsg *err);
bool program_stream_count_graph(const struct gpu_stream *stream, _Atomic uint32_t *graphs,
                                struct errmsg *err);
