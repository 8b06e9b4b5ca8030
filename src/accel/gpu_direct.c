/*
 * GPUDirect RDMA. The request borrows its allocation's regions, and is then moved like one in host
 * memory: by a put or a get, in stripes, and with a channel.
 *
 * Unless a GPU orders an adapter's writes, work that is already queued on it may not see them. A
 * read by the same adapter pushes them through, as PCIe lets no read pass a write. The driver's
 * call for that cannot be made while a stream waits, so the adapter sends a few of the bytes back.
 */
#include "accel/gpu_request.h"
#include "base/counters.h"
#include "proto/rndv_rdma.h"

struct flush {
    struct request *owner; /* of the transfers; it never starts */
    struct completion completion;
    struct transfer *transfers[RAILS_MAX];
    size_t rails, posted;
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
    const struct request *request = gpu->request;
    struct gpu_memory memory = gpu->user.allocation->memory;
    bool is_allowed;

    if (!request->is_send && !memory.gpu->orders_writes && !request->peer->transport->send_zcopy)
        return errmsg_set(err,
                          "this GPU does not order an adapter's writes, and %s cannot flush them",
                          request->peer->transport->name);
    WITHOUT_LOCK(is_allowed =
                     gpus->allows_rdma(&memory, request->is_send ? RDMA_SOURCE : RDMA_TARGET,
                                       job.settings.gpu_direct == 1, err));
    return is_allowed;
}

static bool is_near(const struct gpu_request *gpu, const struct iface *iface, struct errmsg *err)
{
    return job.settings.gpu_direct == 1 ||
           device_is_close_to(gpu->buffer.device->gpu->name, iface->device, err);
}

static bool register_on_first_rail(struct gpu_request *gpu, struct errmsg *err)
{
    struct iface *iface = gpu->request->peer->iface;
    size_t bytes = gpu->buffer.layout.bytes;

    return allocation_register(&gpu->user, iface, err) ||
           (bytes < gpu->user.allocation->memory.bytes &&
            allocation_narrow(&gpu->user, gpu->packed, bytes) &&
            allocation_register(&gpu->user, iface, err));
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
        if (!is_near(gpu, peer->rails[rail]->iface, &ignored))
            return;
    for (size_t rail = 1; rail < peer->rail_count; rail++)
        if (!allocation_register(&gpu->user, peer->rails[rail]->iface, &ignored))
            return;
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
    *flush = (struct flush){NULL};
    if (!(flush->owner = request_create(&(struct request_params){peer, recv->queue->id, true},
                                        &none, &flush->completion)))
        return false;
    flush->owner->flags |= REQUEST_INTERNAL;
    for (; flush->rails < (recv->rdma.rails ? peer->rail_count : 1); flush->rails++) {
        struct conn *conn = peer->rails[flush->rails];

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

bool gpu_direct_set_up(struct gpu_request *gpu, struct errmsg *err)
{
    struct request *request = gpu->request;
    struct peer *peer = request->peer;

    if (!is_allowed(gpu, err) || !is_near(gpu, peer->iface, err) ||
        !register_on_first_rail(gpu, err))
        return false;
    register_on_other_rails(gpu);
    peer_promote(peer);
    request->layout.base = gpu->packed;
    rndv_reg_borrow(request, &gpu->user.allocation->regions);
    rndv_reg_plan_ahead(request);
    bool may_flush = !request->is_send && peer->transport->send_zcopy &&
                     !gpu->buffer.device->gpu->orders_writes_for_peers;

    if (!request->rdma.transfer || (may_flush && !plan_flush(gpu))) {
        gpu_direct_release(gpu);
        return errmsg_set(err, "out of memory");
    }
    set_flags(gpu);
    return true;
}

/* ---- Receiving ---- */

/* The CPU may copy the result of a short read, so no block or stripe may be short. */
static bool suits_get(const struct request *recv, const struct rndv_hdr *rts)
{
    return !rts->vector_count && rts->bytes >= peer_capabilities(recv->peer)->device_bytes_min &&
           (!recv->rdma.rails || rts->bytes == recv->layout.bytes);
}

void gpu_direct_on_rts(struct request *recv, const struct rndv_hdr *rts)
{
    if (rndv_hdr_has_region(rts) && suits_get(recv, rts))
        rndv_rdma_on_match(recv, rts);
    else if (rndv_hdr_has_region(rts) && takes_puts(recv->peer))
        rndv_send_cts(recv);
    else
        pipeline_receive(recv);
}

static void end(struct gpu_request *gpu)
{
    gpu->is_busy = false;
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
static bool post_flush(struct peer *peer, struct flush *flush)
{
    struct frame frame = {FRAME_FLUSH,
                          .length = (uint16_t)peer_capabilities(peer)->device_bytes_min};
    struct packet_head head;

    memcpy(&head, &frame, sizeof head);
    packet_commit(peer);
    for (; flush->posted < flush->rails; flush->posted++) {
        struct conn *conn = peer->rails[flush->posted];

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

        if ((flush->posted < flush->rails && !post_flush(gpu->request->peer, flush)) ||
            flush->completion.pending)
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
    if (!flush || (gpu->buffer.device->gpu->orders_writes && !gpu->user.allocation->is_exported)) {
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
