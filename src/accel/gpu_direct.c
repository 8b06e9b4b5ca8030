/* GPUDirect RDMA: the adapter puts from and gets into device memory, on one rail. */
#include "accel/gpu_request.h"
#include "proto/rndv_rdma.h"

#include <stdlib.h>

/* A segment of the pool is registered once, as a whole; if that fails, a part of it may yet fit. */
static bool register_packed(struct gpu_request *gpu, struct iface *iface, struct errmsg *err)
{
    const struct staging *staging = &gpu->staging;
    struct segment *segment = segment_containing(staging->packed, staging->layout.bytes);
    struct region_set *regions = segment ? &segment->regions : NULL;

    if (regions && !region_set_find(regions, iface) && region_set_is_due(regions, iface))
        region_set_note(regions, iface,
                        device_register(iface, staging->gpu, segment->range.start,
                                        segment->range.bytes, ACCESS_ALL, err));
    if (regions && memreg_use_segment(&gpu->direct.reg, segment, region_set_find(regions, iface)))
        return true;
    gpu->direct.reg.region = device_register(
        iface, staging->gpu, staging->packed, staging->layout.bytes,
        gpu->request->is_send ? ACCESS_REMOTE_READ : ACCESS_LOCAL_WRITE | ACCESS_REMOTE_WRITE, err);
    return gpu->direct.reg.region != NULL;
}

static void release(struct gpu_request *gpu)
{
    if (gpu->direct.transfer)
        gpu->request->peer->transport->release(gpu->direct.transfer);
    free(gpu->direct.remote);
    gpu->direct.remote = NULL;
    memreg_release(&gpu->direct.reg);
}

static bool plan(struct gpu_request *gpu)
{
    struct request *request = gpu->request;
    struct layout packed = layout_contiguous(gpu->staging.packed, request->layout.bytes);

    gpu->direct.transfer = rndv_reg_plan(request, request->peer->conn, gpu->direct.reg.region,
                                         &packed, gpu->direct.remote, 0, packed.bytes);
    return gpu->direct.transfer != NULL;
}

static bool set_up(struct gpu_request *gpu, struct errmsg *err)
{
    struct request *request = gpu->request;
    struct conn *conn = request->peer->conn;

    if (!device_suits(conn->iface, &gpu->staging.memory,
                      request->is_send ? RDMA_SOURCE : RDMA_TARGET, err) ||
        !register_packed(gpu, conn->iface, err))
        return false;
    gpu->direct.remote = NULL;
    if (!plan(gpu))
        memreg_release(&gpu->direct.reg);
    return gpu->direct.transfer || errmsg_set(err, "out of memory");
}

static bool is_long_enough(const struct request *request, size_t bytes)
{
    return bytes >= peer_capabilities(request->peer)->device_bytes_min;
}

/* Short messages are better off in a packet. */
static bool init(struct request *request)
{
    struct gpu_request *gpu = gpu_request_of(request);
    size_t bytes = request->layout.bytes;

    if (request->peer->maps || bytes <= peer_capabilities(request->peer)->eager_bytes ||
        !is_long_enough(request, bytes) || !gpu_try_zero_copy(gpu, set_up, "GPUDirect RDMA"))
        return false;
    gpu->release_zero_copy = release;
    if (!gpu->staging.packing && rndv_suits_early_cts(request))
        request->flags |= REQUEST_EARLY_CTS;
    return true;
}

/*
 * A pipeline's puts may be too short for a transport to write them to a GPU. So where the transport
 * prefers gets, or the message is short, a CTS describes the staging buffer.
 */
static bool add_hdr(struct request *request, enum frame_type type)
{
    struct gpu_request *gpu = gpu_request_of(request);
    const struct region *region = gpu->direct.reg.region;

    assert(gpu->state == GPU_STARTED);
    if (!request->is_send && (!rndv_suits_early_cts(request) ||
                              (request->length && !is_long_enough(request, request->length))))
        return gpu->below->add_hdr(request, type);
    return gpu->is_in_cts =
               rndv_hdr_add(request, type, rndv_hdr_for(region, gpu->staging.packed), region->key);
}

static void on_rts(struct request *recv, const struct rndv_hdr *rts)
{
    struct gpu_request *gpu = gpu_request_of(recv);

    if ((gpu->is_on_device =
             rndv_hdr_is_contiguous_region(rts) && is_long_enough(recv, rts->bytes)))
        rndv_rdma_transfer(recv, gpu->direct.transfer, rts);
    else if (rts->vector_count) /* one of its blocks might be too short to be read into a GPU */
        rndv_send_cts(recv);
    else
        gpu->below->on_rts(recv, rts);
}

static bool fit(struct gpu_request *gpu, const struct rndv_hdr *cts)
{
    const struct peer *peer = gpu->request->peer;

    if (gpu->direct.transfer && remote_layout_suits(gpu->direct.remote, cts))
        return true;
    if (gpu->direct.transfer)
        peer->transport->release(gpu->direct.transfer);
    gpu->direct.transfer = NULL;
    return remote_layout_replace(&gpu->direct.remote, peer, cts) && plan(gpu);
}

static void on_cts(struct request *send, const struct rndv_hdr *cts)
{
    if (cts->key_type == KEY_REGION && fit(gpu_request_of(send), cts))
        rndv_rdma_transfer(send, gpu_request_of(send)->direct.transfer, cts);
    else
        gpu_pipeline_on_cts(send, cts);
}

const struct proto gpu_direct_proto = {init, GPU_OPERATIONS(gpu_start_zero_copy), add_hdr, on_rts,
                                       on_cts};
