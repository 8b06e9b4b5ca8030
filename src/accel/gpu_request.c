/*
 * Send:     IDLE -> [RESERVED, while it is packed or staged] -> eager, or a rendezvous
 * Receive:  POSTED -> TRANSFERRING (a copy from staging, or from its sender's GPU), or PIPELINING,
 *           or a rendezvous by RDMA
 */
#include "accel/gpu_request.h"

#include "base/counters.h"
#include "mem/allocator.h"
#include "peer/credit.h"
#include "proto/channel.h"
#include "proto/eager.h"
#include "proto/rndv.h"

#include <qmp.h>

_Static_assert(offsetof(struct gpu_request, buffer) == 0, "the pipeline finds it there");

static struct slab records = SLAB_OF(struct gpu_request);

size_t gpu_late_starts, gpu_host_starts;

/* ---- The path ---- */

static void forget_path(struct gpu_request *gpu)
{
    if (gpu->path == GPU_PATH_IPC)
        export_release(gpu->export);
    else if (gpu->path == GPU_PATH_DIRECT)
        gpu_direct_release(gpu);
    gpu->path = GPU_PATH_UNCHOSEN;
    gpu->rail_use = RAIL_UNUSED;
    gpu->request->flags = REQUEST_WATCHED | REQUEST_ON_GPU;
    channel_close(gpu->request);
}

static void on_freed(struct allocation_user *user)
{
    struct gpu_request *gpu = container_of(user, struct gpu_request, user);

    if (!gpu->request || gpu->request->completion->pending)
        return;
    forget_path(gpu);
    allocation_leave(user);
}

static bool find_allocation(struct gpu_request *gpu, struct errmsg *err)
{
    struct layout packed = layout_contiguous(gpu->packed, gpu->buffer.layout.bytes);
    struct gpu *owner = gpu->buffer.device->gpu;
    struct gpu_memory memory;

    allocation_leave(&gpu->user);
    if (device_locate(&packed, &memory, err) != LOCATION_GPU || memory.gpu != owner)
        return errmsg_set(err, "a handle has been started whose buffer on GPU %s has been freed",
                          owner->name);
    gpu->memory_id = memory.id;
    return allocation_join(&gpu->user, &memory) || errmsg_set(err, "out of memory");
}

static bool suits_zero_copy(const struct peer *peer, size_t bytes, bool is_send, struct errmsg *err)
{
    err->text[0] = '\0';
    return peer->maps ? gpu_ipc_suits(peer, bytes, is_send, err)
                      : gpu_direct_suits(peer, bytes, err);
}

/* A user who has bought adapters for GPUDirect RDMA wants to know if it is not used. */
void gpu_note_staging(struct peer *peer, const char *cause)
{
    static bool has_warned;

    if (!peer->maps && peer->transport->put && job.settings.gpu_direct != 0 && !has_warned) {
        has_warned = true;
        log_warning("device memory is staged through the host, which is slower than GPUDirect "
                    "RDMA: %s. QMP_GPU_DIRECT=off accepts that quietly",
                    cause);
    }
    if (peer_is_new_note(peer, NOTE_STAGED))
        log_detail(2, "device memory and rank %d: staged through the host, since %s", peer->rank,
                   cause);
}

static bool try_zero_copy(struct gpu_request *gpu, struct errmsg *cause)
{
    const struct gpu_memory *memory = &gpu->user.allocation->memory;
    size_t offset = (uintptr_t)gpu->packed - (uintptr_t)memory->start;
    struct peer *peer = gpu->request->peer;

    if (offset > memory->bytes || gpu->buffer.layout.bytes > memory->bytes - offset)
        return errmsg_set(cause, "the buffer spans several allocations");
    if (!(peer->maps ? gpu_ipc_set_up : gpu_direct_set_up)(gpu, cause))
        return false;
    gpu->path = peer->maps ? GPU_PATH_IPC : GPU_PATH_DIRECT;
    if (peer_is_new_note(peer, NOTE_ZERO_COPY))
        log_detail(2, "device memory and rank %d: %s", peer->rank,
                   peer->rank == job.rank ? "copies on the device"
                   : peer->maps           ? "CUDA IPC"
                                          : "GPUDirect RDMA");
    return true;
}

/* Any path can come to staging, perhaps on a progress thread, so that memory is pinned now. */
bool gpu_request_choose_path(struct gpu_request *gpu, bool has_same_memory, struct errmsg *err)
{
    struct request *request = gpu->request;
    struct errmsg cause;

    assert(request->state == REQUEST_IDLE && !gpu->is_busy);
    forget_path(gpu);
    if (!staging_open(gpu->buffer.device, err) ||
        (gpu->packed && (!has_same_memory || !gpu->user.allocation) && !find_allocation(gpu, err)))
        return false;
    if (suits_zero_copy(request->peer, request->layout.bytes, request->is_send, &cause) &&
        try_zero_copy(gpu, &cause))
        return true;
    if (cause.text[0])
        gpu_note_staging(request->peer, cause.text);
    gpu->path = GPU_PATH_STAGED;
    return true;
}

/* ---- The declaration ---- */

static bool allocate_packing(struct gpu_request *gpu, struct errmsg *err)
{
    devices_begin_sync();
    gpu->packing = device_allocate(gpu->buffer.device, gpu->buffer.layout.bytes, 0, err);
    devices_end_sync();
    gpu->packed = gpu->packing ? gpu->packing->data : NULL;
    return gpu->packing != NULL;
}

struct gpu_request *gpu_request_create(const struct request_params *params,
                                       const struct layout *layout, const struct gpu_memory *memory,
                                       struct errmsg *err)
{
    struct gpu_request *gpu = slab_take(&records);
    struct errmsg ignored;

    errmsg_set(err, "out of memory");
    if (!gpu)
        return NULL;
    *gpu = (struct gpu_request){.user.on_freed = on_freed, .memory_id = memory->id};
    list_init(&gpu->reserved.node);
    list_init(&gpu->in_waiting);
    if (!gpu_buffer_init(&gpu->buffer, layout, device_of(memory->gpu), err)) {
        slab_give(&records, gpu);
        return NULL;
    }
    if (!suits_zero_copy(params->peer, layout->bytes, params->is_send, &ignored))
        return gpu;
    if (layout_is_contiguous(layout))
        gpu->packed = layout_start(layout);
    if (gpu->packed ? allocation_join(&gpu->user, memory) : allocate_packing(gpu, err))
        return gpu;
    gpu_request_destroy(gpu);
    return NULL;
}

bool gpu_request_go_by_address(struct gpu_request *gpu, struct errmsg *err)
{
    char *start = gpu->packed;

    if (!start || gpu->packing || gpu->request->peer->rank == job.rank ||
        segment_containing(start, gpu->buffer.layout.bytes))
        return true;
    if (!allocate_packing(gpu, err)) {
        gpu->packed = start;
        return false;
    }
    forget_path(gpu);
    allocation_leave(&gpu->user);
    return true;
}

void gpu_request_destroy(struct gpu_request *gpu)
{
    allocation_leave(&gpu->user);
    device_free(gpu->packing);
    gpu_buffer_release(&gpu->buffer);
    slab_give(&records, gpu);
}

/* It can be in the middle of a message only at the job's end. */
static void release(struct request *request)
{
    struct gpu_request *gpu = gpu_request_of(request);

    list_remove(&gpu->reserved.node);
    list_remove(&gpu->in_waiting);
    staging_release(&gpu->claim);
    forget_path(gpu);
    gpu_request_destroy(gpu);
}

/* ---- Sends ---- */

/* A send that has to wait for its GPU keeps its place among the others. */
static void reserve(struct gpu_request *gpu)
{
    struct request *send = gpu->request;

    request_set_state(send, REQUEST_IDLE, REQUEST_RESERVED);
    match_reserve(send->queue, true, &gpu->reserved, send->match.seq);
    send->completion->pending++;
    gpu_late_starts++;
}

static struct request *end_reservation(struct gpu_request *gpu)
{
    struct request *send = gpu->request;

    request_set_state(send, REQUEST_RESERVED, REQUEST_IDLE);
    list_remove(&gpu->reserved.node);
    send->completion->pending--;
    gpu_late_starts--;
    return send;
}

static void on_packed(struct gpu_copy *copy)
{
    rndv_start_send(end_reservation(container_of(copy, struct gpu_request, copy)));
}

/* Without credits it would have to keep the block until its receive starts. */
static void on_staged_out(struct gpu_copy *copy)
{
    struct gpu_request *gpu = container_of(copy, struct gpu_request, copy);
    struct request *send = end_reservation(gpu);

    if (!credits_suffice(send->peer, send->layout.bytes)) {
        staging_release(&gpu->claim);
        rndv_start_send(send);
        return;
    }
    send->layout.base = gpu->claim.block->data;
    if (observer.on_staged)
        observer.on_staged(send, 0, send->layout.base, send->layout.bytes);
    eager_start(send);
}

static void stage_out(struct staging_claim *claim)
{
    struct gpu_request *gpu = container_of(claim, struct gpu_request, claim);

    staging_copy(&gpu->copy, &gpu->buffer, 0, claim, on_staged_out);
}

static void start_send(struct request *send)
{
    struct gpu_request *gpu = gpu_request_of(send);
    size_t bytes = send->layout.bytes;

    assert(gpu->path != GPU_PATH_UNCHOSEN);
    gpu_direct_on_start(gpu);
    if (gpu->path == GPU_PATH_STAGED && bytes <= peer_capabilities(send->peer)->packet_payload) {
        reserve(gpu);
        gpu->claim = (struct staging_claim){bytes, stage_out};
        if (staging_claim(gpu->buffer.device, STAGING_OUT, &gpu->claim))
            stage_out(&gpu->claim);
    } else if (gpu->path != GPU_PATH_STAGED && gpu->packing) {
        reserve(gpu);
        gpu->copy = (struct gpu_copy){&gpu->buffer, 0, bytes, gpu->packed, .on_done = on_packed};
        gpu_copy_start(&gpu->copy);
    } else {
        rndv_start_send(send);
    }
}

static void on_cts(struct request *send, const struct rndv_hdr *cts)
{
    if (gpu_request_of(send)->path == GPU_PATH_DIRECT)
        gpu_direct_on_cts(send, cts);
    else
        rndv_refuse_cts(send);
}

/* ---- Receives ---- */

static void start_recv(struct request *recv)
{
    assert(gpu_request_of(recv)->path != GPU_PATH_UNCHOSEN);
    gpu_direct_on_start(gpu_request_of(recv));
    rndv_start_recv(recv);
}

static void on_staged_in(struct gpu_copy *copy)
{
    struct request *recv = container_of(copy, struct gpu_request, copy)->request;

    request_complete(recv, recv->path);
}

static void stage_in(struct gpu_request *gpu, const void *data)
{
    memcpy(gpu->claim.block->data, data, gpu->claim.bytes);
    staging_copy(&gpu->copy, &gpu->buffer, 0, &gpu->claim, on_staged_in);
}

static void stage_overflow(struct staging_claim *claim)
{
    struct gpu_request *gpu = container_of(claim, struct gpu_request, claim);

    stage_in(gpu, gpu->overflow->data);
    scratch_free(gpu->overflow);
}

static void deliver(struct request *recv, const void *data, enum data_path path)
{
    struct gpu_request *gpu = gpu_request_of(recv);

    if (!recv->length) {
        request_complete(recv, path);
        return;
    }
    if (observer.on_staged)
        observer.on_staged(recv, 0, data, recv->length);
    request_set_state(recv, REQUEST_POSTED | RNDV_CTS_SENT | REQUEST_MATCHED, RNDV_TRANSFERRING);
    recv->path = (uint8_t)path;
    gpu->claim = (struct staging_claim){recv->length, stage_overflow};
    if (staging_claim(gpu->buffer.device, STAGING_ARRIVED, &gpu->claim))
        stage_in(gpu, data);
    else if ((gpu->overflow = scratch_allocate(recv->length)))
        memcpy(gpu->overflow->data, data, recv->length);
    else
        unexpected_out_of_memory(recv->peer);
}

static void on_rts(struct request *recv, const struct rndv_hdr *rts)
{
    if (rts->key_type == KEY_UPPER)
        gpu_ipc_on_rts(recv, rts);
    else if (gpu_request_of(recv)->path == GPU_PATH_DIRECT)
        gpu_direct_on_rts(recv, rts);
    else
        pipeline_receive(recv);
}

/* ---- Both ---- */

static bool add_hdr(struct request *request, enum frame_type type)
{
    enum gpu_path path = gpu_request_of(request)->path;

    return (path == GPU_PATH_DIRECT ? gpu_direct_add_hdr
            : path == GPU_PATH_IPC  ? gpu_ipc_add_rts
                                    : rndv_frag_add_hdr)(request, type);
}

void gpu_request_note_host_start(struct gpu_request *gpu)
{
    gpu->is_from_host = gpu->is_busy || gpu->request->state != REQUEST_IDLE;
    gpu_host_starts += gpu->is_from_host;
}

void gpu_request_note_end(struct gpu_request *gpu)
{
    gpu_host_starts -= gpu->is_from_host;
    gpu->is_from_host = false;
}

static void on_complete(struct request *request, enum data_path path)
{
    struct gpu_request *gpu = gpu_request_of(request);

    staging_release(&gpu->claim);
    if (gpu->path == GPU_PATH_STAGED)
        gpu_direct_on_staged(gpu, path);
    bool is_direct = gpu->path == GPU_PATH_DIRECT && (path == PATH_GET || path == PATH_PUT);

    counter_add(COUNTER_GPU_DIRECT_MESSAGES, is_direct);
    if (is_direct && !request->is_send && (request->length || path == PATH_PUT))
        gpu_flush_and_unpack(gpu);
    else
        gpu_request_note_end(gpu);
}

static const struct proto gpu_proto = {
    .release = release,
    .start_send = start_send,
    start_recv,
    add_hdr,
    on_rts,
    on_cts,
    deliver,
    on_complete,
};

void gpu_request_attach(struct gpu_request *gpu, struct request *request)
{
    request_move_to_upper(request, gpu->buffer.layout.bytes, &gpu_proto, gpu);
    request->flags |= REQUEST_ON_GPU;
    gpu->request = request;
}
