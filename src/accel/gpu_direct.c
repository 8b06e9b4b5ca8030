/*
 * GPUDirect RDMA. The request borrows its allocation's regions, and is then moved like one in host
 * memory: by a put or a get, in stripes, and with a channel. If its peer has a GPU rail, it uses
 * that alone, and a message whose other side does not goes by the pipeline.
 */
#include "accel/gpu_request.h"
#include "progress/progress.h"
#include "proto/rndv_rdma.h"

/* ---- Set-up ---- */

bool gpu_direct_suits(const struct peer *peer, size_t bytes, struct errmsg *err)
{
    if (bytes < peer_capabilities(peer)->device_bytes_min)
        return false;
    if (job.settings.gpu_direct == 0)
        return errmsg_set(err, "QMP_GPU_DIRECT is off");
    return !peer->iface->no_gpu_reason || errmsg_set(err, "%s", peer->iface->no_gpu_reason);
}

static bool is_allowed(const struct gpu_request *gpu, struct errmsg *err)
{
    struct gpu_memory memory = gpu->user.allocation->memory;
    enum rdma_use use = gpu->request->is_send ? RDMA_SOURCE : RDMA_TARGET;
    bool is_allowed;

    WITHOUT_LOCK(is_allowed = gpus->allows_rdma(&memory, use, job.settings.gpu_direct == 1, err));
    return is_allowed;
}

static bool may_use(const struct gpu_request *gpu, const struct iface *iface, struct errmsg *err)
{
    const struct gpu *owner = gpu->buffer.device->gpu;

    if (!gpu->request->is_send && !owner->orders_writes && !gpu_flush_is_possible(iface))
        return errmsg_set(err,
                          "this GPU does not order an adapter's writes, and %s cannot flush them",
                          iface->transport->name);
    return job.settings.gpu_direct == 1 || device_is_close_to(owner->name, iface->device, err);
}

/* For a request that has borrowed no region yet. */
static bool register_on(struct gpu_request *gpu, struct iface *iface, struct errmsg *err)
{
    size_t bytes = gpu->buffer.layout.bytes;

    return may_use(gpu, iface, err) && (allocation_register(&gpu->user, iface, err) ||
                                        (bytes < gpu->user.allocation->memory.bytes &&
                                         allocation_narrow(&gpu->user, gpu->packed, bytes) &&
                                         allocation_register(&gpu->user, iface, err)));
}

/* A message is striped over all rails or over none. */
static void register_on_other_rails(struct gpu_request *gpu)
{
    struct peer *peer = gpu->request->peer;
    struct errmsg ignored;

    if (peer->rail_count == 1 || gpu->buffer.layout.bytes < (size_t)job.settings.stripe_min)
        return;
    if (!peer->rails[1])
        peer_connect_rails(peer);
    for (size_t rail = 1; rail < peer->rail_count; rail++)
        if (!may_use(gpu, peer->rails[rail]->iface, &ignored))
            return;
    for (size_t rail = 1; rail < peer->rail_count; rail++)
        if (!allocation_register(&gpu->user, peer->rails[rail]->iface, &ignored))
            return;
}

void gpu_direct_release(struct gpu_request *gpu)
{
    gpu_flush_release(gpu);
    rndv_reg_release(gpu->request);
}

/* Where a transport prefers gets, short puts to a GPU may not be safe. */
static bool takes_puts(const struct peer *peer)
{
    return peer_capabilities(peer)->put_bytes != SIZE_MAX;
}

/*
 * An early CTS pays at any length, since the alternative is a copy by the GPU. But a receive that
 * has to be unpacked needs the RTS, to know how much has come.
 */
static void set_flags(struct gpu_request *gpu)
{
    struct request *request = gpu->request;

    request->flags = (uint16_t)((request->flags & ~REQUEST_EARLY_CTS) | REQUEST_RDMA);
    if (request->is_send && request->peer->transport->ping)
        request->flags |= REQUEST_LINGERS;
    if (!request->is_send && !gpu->packing && takes_puts(request->peer))
        request->flags |= REQUEST_EARLY_CTS;
}

/* It calls no driver. The memory is registered on the first of the connections. */
static bool plan(struct gpu_request *gpu, struct errmsg *err)
{
    struct request *request = gpu->request;
    const struct region_set *regions = &gpu->user.allocation->regions;

    peer_promote(request->peer);
    request->layout.base = gpu->packed;
    if (gpu->rail_use == RAIL_USED) {
        rndv_reg_borrow_on(request, regions, gpu_direct_conn(gpu, 0));
    } else {
        rndv_reg_borrow(request, regions);
        rndv_reg_plan_ahead(request);
    }
    if (!request->rdma.transfer || !gpu_flush_plan(gpu)) {
        gpu_direct_release(gpu);
        gpu->rail_use = RAIL_UNUSED;
        request->flags &= (uint16_t) ~(REQUEST_RDMA | REQUEST_EARLY_CTS);
        return errmsg_set(err, "out of memory");
    }
    set_flags(gpu);
    return true;
}

static bool is_alive(const struct gpu_rail *rail)
{
    return rail && rail->iface && !rail->failure.text[0];
}

/* For a GPU that is not near the first rail. */
static void explain_distance(const struct gpu_request *gpu, const char *reason, struct errmsg *err)
{
    errmsg_set(err, "GPU %s and %s share no PCIe switch, and %s; QMP_GPU_DIRECT=on overrides that",
               gpu->buffer.device->gpu->name, gpu->request->peer->iface->device, reason);
}

bool gpu_direct_set_up(struct gpu_request *gpu, struct errmsg *err)
{
    const char *name = gpu->buffer.device->gpu->name;
    struct peer *peer = gpu->request->peer;
    struct errmsg cause = {""};

    if (!is_allowed(gpu, err))
        return false;
    bool is_near = device_is_close_to(name, peer->iface->device, &(struct errmsg){""});
    bool takes_first_rail = is_near || job.settings.gpu_direct == 1;
    const struct gpu_rail *rail = gpu_rail_note_gpu(peer, name, is_near);

    if (is_alive(rail) && (rail->conn || !takes_first_rail)) {
        if (register_on(gpu, rail->iface, &cause))
            gpu->rail_use = rail->conn ? RAIL_USED : RAIL_REGISTERED;
        if (gpu->rail_use == RAIL_USED)
            return plan(gpu, err);
        if (!takes_first_rail)
            return errmsg_set(err, "%s", gpu->rail_use == RAIL_REGISTERED ? "" : cause.text);
    }
    if (!takes_first_rail && rail && rail->failure.text[0]) {
        explain_distance(gpu, rail->failure.text, err);
        return false;
    }
    if (!register_on(gpu, peer->iface, err))
        return false;
    register_on_other_rails(gpu);
    gpu->rail_use = rail ? RAIL_POSSIBLE : RAIL_UNUSED;
    return plan(gpu, err);
}

/* ---- Moving to the GPU rail ---- */

void gpu_direct_prepare_move(struct gpu_request *gpu)
{
    struct peer *peer = gpu->request->peer;
    struct errmsg cause;

    if (gpu->rail_use != RAIL_POSSIBLE || likely(!is_alive(peer->gpu_rail)))
        return;
    devices_begin_sync();
    if (gpu->rail_use == RAIL_POSSIBLE) { /* its memory may have been found freed meanwhile */
        bool is_registered = may_use(gpu, peer->gpu_rail->iface, &cause) &&
                             allocation_register(&gpu->user, peer->gpu_rail->iface, &cause);

        gpu->rail_use = is_registered ? RAIL_REGISTERED : RAIL_UNUSED;
        if (!is_registered)
            gpu_note_staging(peer, cause.text);
    }
    devices_end_sync();
}

static void move(struct gpu_request *gpu)
{
    struct request *request = gpu->request;

    if (likely(gpu->rail_use != RAIL_REGISTERED) || !request->peer->gpu_rail->conn)
        return;
    struct errmsg cause;

    if (gpu->path == GPU_PATH_DIRECT)
        gpu_direct_release(gpu);
    gpu->rail_use = RAIL_USED;
    gpu->path = plan(gpu, &cause) ? GPU_PATH_DIRECT : GPU_PATH_STAGED;
    if (gpu->path == GPU_PATH_STAGED)
        gpu_note_staging(request->peer, cause.text);
    else if (peer_is_new_note(request->peer, NOTE_ZERO_COPY))
        log_detail(2, "device memory and rank %d: GPUDirect RDMA", request->peer->rank);
}

void gpu_direct_on_start(struct gpu_request *gpu)
{
    gpu->request->flags &= (uint16_t)~REQUEST_MAY_BE_BUFFERED;
    move(gpu);
}

static bool has_answered(void *peer)
{
    const struct gpu_rail *rail = ((struct peer *)peer)->gpu_rail;

    return !rail || !gpu_rail_awaits_answer(rail);
}

void gpu_direct_settle(struct gpu_request *gpu)
{
    progress_wait(gpu->request->peer, has_answered, NULL, 1);
    gpu_direct_prepare_move(gpu);
    move(gpu);
    if (gpu->path == GPU_PATH_STAGED)
        gpu_direct_on_staged(gpu, PATH_FRAGMENTS);
}

/*
 * A peer makes its offer before it starts a direct request. So one that has put ours off, and has
 * started the other side of this message, is not just late. A send may end without that start.
 */
void gpu_direct_on_staged(struct gpu_request *gpu, enum data_path path)
{
    struct peer *peer = gpu->request->peer;
    const struct gpu_rail *rail = peer->gpu_rail;

    if (likely(gpu->rail_use != RAIL_REGISTERED) || peer->notes & NOTE_STAGED)
        return;
    struct errmsg reason = rail->failure, cause;
    bool has_met_partner = !gpu->request->is_send ||
                           (path != PATH_EAGER && !(gpu->request->flags & REQUEST_MAY_BE_BUFFERED));

    if (!reason.text[0] && rail->is_put_off && has_met_partner)
        errmsg_set(&reason, "rank %d does not use GPUDirect RDMA for its side", peer->rank);
    if (!reason.text[0])
        return;
    explain_distance(gpu, reason.text, &cause);
    gpu_note_staging(peer, cause.text);
}

/* ---- The rendezvous ---- */

bool gpu_direct_add_hdr(struct request *request, enum frame_type type)
{
    if (gpu_request_of(request)->rail_use != RAIL_USED)
        return rndv_rdma_add_hdr(request, type);
    const struct region *region = request->rdma.reg.region;
    struct rndv_hdr hdr = rndv_hdr_for(region, layout_start(&request->layout));

    hdr.key_type = KEY_GPU_RAIL;
    return rndv_hdr_add(request, type, hdr, region->key) != NULL;
}

/* For a request on the GPU rail. A partner on a GPU follows at its next start, or gives the cause.
 */
static bool is_on_gpu_rail_too(const struct request *request, const struct rndv_hdr *partner)
{
    if (partner->key_type == KEY_REGION && !(request->flags & REQUEST_MAY_BE_BUFFERED))
        gpu_note_staging(request->peer,
                         "the other side of a message is in host memory, which does not use "
                         "the port that has been opened for device memory");
    return partner->key_type == KEY_GPU_RAIL && !partner->vector_count;
}

void gpu_direct_on_cts(struct request *send, const struct rndv_hdr *cts)
{
    const struct gpu_request *gpu = gpu_request_of(send);

    if (gpu->rail_use != RAIL_USED)
        rndv_rdma_on_match(send, cts);
    else if (is_on_gpu_rail_too(send, cts))
        rndv_rdma_transfer_on(send, gpu_direct_conn(gpu, 0), cts);
    else
        rndv_refuse_cts(send);
}

/* The CPU may copy the result of a short read, so no block or stripe may be short. */
static bool suits_get(const struct request *recv, const struct rndv_hdr *rts)
{
    return !rts->vector_count && rts->bytes >= peer_capabilities(recv->peer)->device_bytes_min &&
           (!recv->rdma.rails || rts->bytes == recv->layout.bytes);
}

void gpu_direct_on_rts(struct request *recv, const struct rndv_hdr *rts)
{
    const struct gpu_request *gpu = gpu_request_of(recv);
    bool is_on_gpu_rail = gpu->rail_use == RAIL_USED;
    bool has_key = is_on_gpu_rail ? is_on_gpu_rail_too(recv, rts) : rndv_hdr_has_region(rts);

    if (has_key && suits_get(recv, rts) && is_on_gpu_rail)
        rndv_rdma_transfer_on(recv, gpu_direct_conn(gpu, 0), rts);
    else if (has_key && suits_get(recv, rts))
        rndv_rdma_on_match(recv, rts);
    else if (has_key && takes_puts(recv->peer))
        rndv_send_cts(recv);
    else
        pipeline_receive(recv);
}
