#include "ops.h"

static bool gpu_is_alive(struct gpu *gpu)
{
    return context_is_alive(context_of(gpu));
}

const struct gpu_driver cuda_driver = {
    .is_in_use = cuda_is_in_use,
    .has_peer_memory = gpudirect_has_peer_memory,
    .locate = memory_locate,
    .id_of = memory_id_of,
    .current = context_current,
    .list = gpudirect_list_gpus,
    .is_alive = gpu_is_alive,
    .check = queue_check,
    .export = memory_export,
    .allows_rdma = gpudirect_is_allowed,
    .open_dma_buf = gpudirect_open_dma_buf,
    .synchronize = queue_synchronize,
    .create_queues = queue_create_all,
    .load_kernels = queue_load_kernels,
    .allocate = memory_allocate,
    .release = memory_release,
    .allocate_pinned = memory_allocate_pinned,
    .release_pinned = memory_release_pinned,
    .pin = memory_pin,
    .unpin = memory_unpin,
    .map = memory_map,
    .unmap = memory_unmap,
    .upload = queue_upload,
    .copy = queue_copy,
    .pack = queue_pack,
    .serve = queue_serve,
    .write = queue_write,
    .await = queue_await,
    .find_stream = program_stream_find,
    .stream_write = program_stream_write,
    .stream_count_start = program_stream_count_start,
    .stream_serve = program_stream_serve,
    .count_graph = program_stream_count_graph,
};
