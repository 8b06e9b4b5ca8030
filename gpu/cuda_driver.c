#include "cuda_driver.h"

#include "ops.h"

const struct gpu_driver cuda_driver = {
    .is_in_use = cuda_is_in_use,
    .locate = memory_locate,
    .id_of = memory_id_of,
    .current = context_current,
    .list = gpudirect_list_gpus,
    .allocate = memory_allocate,
    .release = deferred_free,
    .pin = memory_pin,
    .unpin = memory_unpin,
    .export = memory_export,
    .map = memory_map,
    .unmap = deferred_unmap,
    .has_unmapped = deferred_is_done,
    .finish_deferred_frees = deferred_finish,
    .allows_rdma = gpudirect_is_allowed,
    .open_dma_buf = gpudirect_open_dma_buf,
    .has_peer_memory = gpudirect_has_peer_memory,
    .flush_rdma = gpudirect_flush,
    .load_kernels = queue_load_kernels,
    .queue_pack = queue_pack,
    .copy = queue_copy,
    .record_event = queue_record_event,
    .query_event = queue_query_event,
    .tick = queues_tick,
    .flags = context_flags,
    .stream_write = program_stream_write,
    .stream_wait = program_stream_wait,
};
