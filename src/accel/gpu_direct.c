/*
 * GPUDirect RDMA. The request borrows its allocation's regions, and is then moved like one in host
 * memory: by a put or a get, in stripes, and with a channel. If its peer has a GPU rail, it uses
 * that alone, and a message whose other side does not goes by the pipeline.
 *
 * Unless a GPU orders an adapter's writes, work that is already queued on it may not see them. A
 * read by the same adapter pushes them through, as PCIe lets no read pass a write. The driver's
 * call for that cannot be made while a stream waits, so the adapter sends a few of the bytes back.
 */
#include "accel/gpu_request.h"
#include "base/counters.h"
#include "peer/gpu_rail.h"
#include "progress/progress.h"
#include "proto/rndv_rdma.h"

struct flush {
    struct request *owner; /* of the transfers; it never starts */
    struct completion completion;
    struct transfer *transfers[RAILS_MAX];
    size_t rails, posted;
    bool is_always_due; /* else only while another GPU may read the memory */
};

static bool advance_flushes(struct hook *hook);

static struct slab flush_records = SLAB_OF(struct flush);
static struct hook flushing = HOOK_AT(flushing, advance_flushes);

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

static bool can_flush(const struct iface *iface)
{
    return iface->transport->send_zcopy && iface->capabilities.zcopy_bytes != SIZE_MAX;
}

static bool may_use(const struct gpu_request *gpu, const struct iface *iface, struct errmsg *err)
{
    const struct gpu *owner = gpu->buffer.device->gpu;

    if (!gpu->request->is_send && !owner->orders_writes && !can_flush(iface))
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

static struct conn *conn_of(const struct gpu_request *gpu, size_t rail)
{
    const struct peer *peer = gpu->request->peer;

    return gpu->rail_use == RAIL_USED ? peer->gpu_rail->conn : peer->rails[rail];
}

/*
 * A running kernel learns of the data from a word in host memory. If the adapter is on another way
 * to the GPU than that word, as on Grace Hopper, the word may get there first.
 */
static bool is_ordered_for(const struct gpu_request *gpu, bool is_for_peers)
{
    const struct gpu *owner = gpu->buffer.device->gpu;

    return (is_for_peers ? owner->orders_writes_for_peers : owner->orders_writes) &&
           device_is_close_to(owner->name, conn_of(gpu, 0)->iface->device, &(struct errmsg){""});
}

static bool plan_flush(struct gpu_request *gpu)
{
    struct request *recv = gpu->request;
    struct peer *peer = recv->peer;
    struct layout none = layout_contiguous(NULL, 0);
    struct layout read = layout_contiguous(gpu->packed, peer_capabilities(peer)->device_bytes_min);
    struct flush *flush = gpu->flush = slab_take(&flush_records);

    if (!flush)
        return false;
    *flush = (struct flush){.is_always_due = !is_ordered_for(gpu, false)};
    if (!(flush->owner = request_create(&(struct request_params){peer, recv->queue->id, true},
                                        &none, &flush->completion)))
        return false;
    flush->owner->flags |= REQUEST_INTERNAL;
    for (; flush->rails < (recv->rdma.rails ? peer->rail_count : 1); flush->rails++) {
        struct conn *conn = conn_of(gpu, flush->rails);

        if (!(flush->transfers[flush->rails] =
                  rndv_reg_plan(flush->owner, conn, rndv_reg_on_rail(recv, conn->iface), &read,
                                NULL, 0, read.bytes)))
            return false;
    }
    return true;
}

void gpu_direct_release(struct gpu_request *gpu)
{
    struct flush *flush = gpu->flush;

    if (flush) {
        for (size_t rail = 0; rail < flush->rails; rail++)
            gpu->request->peer->transport->release(flush->transfers[rail]);
        if (flush->owner)
            request_destroy(flush->owner);
        slab_give(&flush_records, flush);
    }
    gpu->flush = NULL;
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

    request->flags = (request->flags & (uint16_t)~REQUEST_EARLY_CTS) | REQUEST_RDMA;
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
    bool may_flush =
        !request->is_send && can_flush(conn_of(gpu, 0)->iface) && !is_ordered_for(gpu, true);

    peer_promote(request->peer);
    request->layout.base = gpu->packed;
    if (gpu->rail_use == RAIL_USED) {
        rndv_reg_borrow_on(request, regions, conn_of(gpu, 0));
    } else {
        rndv_reg_borrow(request, regions);
        rndv_reg_plan_ahead(request);
    }
    if (!request->rdma.transfer || (may_flush && !plan_flush(gpu))) {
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
        rndv_rdma_transfer_on(send, conn_of(gpu, 0), cts);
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
        rndv_rdma_transfer_on(recv, conn_of(gpu, 0), rts);
    else if (has_key && suits_get(recv, rts))
        rndv_rdma_on_match(recv, rts);
    else if (has_key && takes_puts(recv->peer))
        rndv_send_cts(recv);
    else
        pipeline_receive(recv);
}

/* ---- The end of a receive ---- */

static void end(struct gpu_request *gpu)
{
    gpu->is_busy = false;
    gpu_request_note_end(gpu);
    gpu->request->completion->pending--;
    job.in_flight--;
}

static void on_unpacked(struct gpu_copy *copy)
{
    end(container_of(copy, struct gpu_request, copy));
}

static void unpack(struct gpu_request *gpu)
{
    if (!gpu->packing) {
        end(gpu);
        return;
    }
    gpu->copy = (struct gpu_copy){&gpu->buffer,         0,
                                  gpu->request->length, gpu->packed,
                                  .is_to_buffer = true, .on_done = on_unpacked};
    gpu_copy_start(&gpu->copy);
}

/* False if a connection is full. */
static bool post_flush(const struct gpu_request *gpu)
{
    struct peer *peer = gpu->request->peer;
    struct flush *flush = gpu->flush;
    struct frame frame = {FRAME_FLUSH,
                          .length = (uint16_t)peer_capabilities(peer)->device_bytes_min};
    struct packet_head head;

    memcpy(&head, &frame, sizeof head);
    packet_commit(peer);
    for (; flush->posted < flush->rails; flush->posted++) {
        struct conn *conn = conn_of(gpu, flush->posted);

        if (!peer->transport->send_zcopy(flush->transfers[flush->posted], head))
            return false;
        if (!peer->transport->flush(conn))
            iface_failed(conn->iface, peer->rank);
    }
    return true;
}

static bool advance_flushes(struct hook *hook)
{
    bool moved = false;

    list_for_each_safe(node, &hook->queue) {
        struct gpu_request *gpu = container_of(node, struct gpu_request, in_waiting);
        struct flush *flush = gpu->flush;

        if ((flush->posted < flush->rails && !post_flush(gpu)) || flush->completion.pending)
            continue;
        list_remove(node);
        unpack(gpu);
        moved = true;
    }
    return moved;
}

/* It counts as in flight, so that the peer is still there to take the flush. */
void gpu_direct_finish(struct gpu_request *gpu)
{
    struct flush *flush = gpu->flush;

    gpu->is_busy = true;
    gpu->request->completion->pending++;
    job.in_flight++;
    if (!flush || !(flush->is_always_due || gpu->user.allocation->is_exported)) {
        unpack(gpu);
        return;
    }
    flush->posted = 0;
    flush->completion.pending++;
    flush->owner->path = PATH_EAGER;
    flush->owner->rndv.transfers_left = (uint8_t)flush->rails;
    request_set_state(flush->owner, REQUEST_IDLE, RNDV_TRANSFERRING);
    counter_add(COUNTER_GPU_FLUSHES, 1);
    hook_enqueue(&flushing, &gpu->in_waiting);
}

void gpu_direct_on_flush(UNUSED struct peer *peer, UNUSED const struct frame *frame)
{
}
