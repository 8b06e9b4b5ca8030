/*
 * What is left to do when an adapter has written a message to a GPU: to flush it, and to unpack it.
 *
 * Unless a GPU orders an adapter's writes, work that is already queued on it may not see them. A
 * read by the same adapter pushes them through, as PCIe lets no read pass a write. The driver's
 * call for that cannot be made while a stream waits, so the adapter sends a few of the bytes back.
 */
#include "accel/gpu_request.h"
#include "base/counters.h"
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

bool gpu_flush_is_possible(const struct iface *iface)
{
    return iface->transport->send_zcopy && iface->capabilities.zcopy_bytes != SIZE_MAX;
}

/*
 * A running kernel learns of the data from a word in host memory. If the adapter is on another way
 * to the GPU than that word, as on Grace Hopper, the word may get there first.
 */
static bool is_ordered_for(const struct gpu_request *gpu, bool is_for_peers)
{
    const struct gpu *owner = gpu->buffer.device->gpu;

    return (is_for_peers ? owner->orders_writes_for_peers : owner->orders_writes) &&
           device_is_close_to(owner->name, gpu_direct_conn(gpu, 0)->iface->device,
                              &(struct errmsg){""});
}

static bool plan(struct gpu_request *gpu)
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
        struct conn *conn = gpu_direct_conn(gpu, flush->rails);

        if (!(flush->transfers[flush->rails] =
                  rndv_reg_plan(flush->owner, conn, rndv_reg_on_rail(recv, conn->iface), &read,
                                NULL, 0, read.bytes)))
            return false;
    }
    return true;
}

bool gpu_flush_plan(struct gpu_request *gpu)
{
    return gpu->request->is_send || !gpu_flush_is_possible(gpu_direct_conn(gpu, 0)->iface) ||
           is_ordered_for(gpu, true) || plan(gpu);
}

void gpu_flush_release(struct gpu_request *gpu)
{
    struct flush *flush = gpu->flush;

    if (!flush)
        return;
    for (size_t rail = 0; rail < flush->rails; rail++)
        gpu->request->peer->transport->release(flush->transfers[rail]);
    if (flush->owner)
        request_destroy(flush->owner);
    slab_give(&flush_records, flush);
    gpu->flush = NULL;
}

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
        struct conn *conn = gpu_direct_conn(gpu, flush->posted);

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
void gpu_flush_and_unpack(struct gpu_request *gpu)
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

void gpu_flush_on_frame(UNUSED struct peer *peer, UNUSED const struct frame *frame)
{
}
