/*
 * Rendezvous by RDMA. Whoever has the other's key and a registration moves the data. An adapter
 * gathers and scatters only on its own side, so each block of the other takes a work request.
 *
 * Send:     MATCHED -> TRANSFERRING (a put with an immediate) -> IDLE
 * Receive:  MATCHED -> TRANSFERRING (a get) -> FIN -> IDLE
 *           CTS_SENT -the immediate-> IDLE
 */
#include "proto/rndv_rdma.h"

#include "base/counters.h"
#include "proto/rndv.h"

static bool init(struct request *request)
{
    const struct layout *layout = &request->layout;
    const struct peer *peer = request->peer;

    if (peer->maps || !peer->transport->register_memory ||
        (!layout_is_contiguous(layout) &&
         layout->bytes / layout_block_count(layout) < peer_capabilities(peer)->gather_bytes) ||
        !rndv_reg_acquire(request))
        return false;
    request->flags |= REQUEST_RDMA;
    if (request->is_send && request->coll_op == COLL_OP_NONE && peer->transport->ping &&
        layout->bytes >= peer_capabilities(peer)->put_bytes)
        request->flags |= REQUEST_LINGERS;
    return true;
}

bool rndv_rdma_add_hdr(struct request *request, enum frame_type type)
{
    const struct region *region = request->rdma.reg.region;
    const struct multirail *rails = request->rdma.rails;
    const struct layout *layout = &request->layout;

    if (!rndv_reg_has_key(request))
        return rndv_frag_add_hdr(request, type);
    bool is_contiguous = layout_is_contiguous(layout);
    struct rndv_hdr hdr = rndv_hdr_for(region, is_contiguous ? layout_start(layout) : layout->base);

    if (unlikely(request->upper))
        hdr.key_type = KEY_GPU_REGION;
    if (unlikely(rails))
        hdr.key_count = (uint8_t)request->peer->rail_count;
    hdr.vector_count = is_contiguous ? 0 : (uint8_t)layout_vector_count(layout);
    char *rest = rndv_hdr_add(request, type, hdr, region->key);

    if (unlikely(!rest))
        return false;
    for (size_t rail = 1; rail < hdr.key_count; rail++, rest += region->key_bytes)
        memcpy(rest, rails->regions[rail]->key, region->key_bytes);
    if (!is_contiguous)
        memcpy(rest, layout_vectors(layout), hdr.vector_count * sizeof(struct vector));
    return true;
}

/* Returns how much is to be moved. */
static inline size_t begin_transfer(struct request *request)
{
    size_t bytes = request->is_send ? request->layout.bytes : request->length;

    request_set_state(request, REQUEST_MATCHED, RNDV_TRANSFERRING);
    request->rndv.transfers_left = 1;
    request->path = PATH_PUT;
    counter_add(request->is_send ? COUNTER_WRITTEN_BYTES : COUNTER_READ_BYTES, bytes);
    peer_needs_flush(request->peer);
    return bytes;
}

static ALWAYS_INLINE void transfer_whole(struct request *request, const struct rndv_hdr *remote)
{
    struct transfer *transfer = request->rdma.transfer;
    const struct transport *transport = request->peer->transport;
    struct remote_buffer buffer = rndv_hdr_buffer(remote, 0);
    size_t bytes = begin_transfer(request);

    if (!(request->is_send ? transport->put(transfer, &buffer, remote->request_id)
                           : transport->get(transfer, &buffer, bytes)))
        peer_failed(request->peer);
}

void rndv_rdma_on_match(struct request *request, const struct rndv_hdr *remote)
{
    const struct multirail *rails = request->rdma.rails;
    bool has_keys = rndv_hdr_has_region(remote) && request->rdma.reg.region;

    if (has_keys && (remote->vector_count || request->rdma.remote || !request->rdma.transfer))
        rndv_reg_fit(request, remote);
    if (!has_keys || !request->rdma.transfer)
        (request->is_send ? rndv_frag_on_cts : rndv_frag_on_rts)(request, remote);
    else if (unlikely(rails) && rails->transfers[0] &&
             remote->key_count == request->peer->rail_count)
        multirail_transfer(request, remote, begin_transfer(request));
    else
        transfer_whole(request, remote);
}

void rndv_rdma_transfer_on(struct request *request, struct conn *conn,
                           const struct rndv_hdr *remote)
{
    transfer_whole(request, remote);
    if (!conn->iface->transport->flush(conn))
        iface_failed(conn->iface, conn->rank);
}

void rndv_rdma_on_transferred(void *owner)
{
    struct request *request = owner;

    assert(request->state == RNDV_TRANSFERRING && request->rndv.transfers_left);
    if (--request->rndv.transfers_left)
        return;
    if (request->is_send)
        request_complete(request, request->path);
    else
        rndv_send_fin(request);
}

void rndv_rdma_on_immediate(struct peer *peer, uint32_t imm)
{
    struct request *recv = request_of_id(peer, imm & IMM_ID_MASK, RNDV_CTS_SENT);

    if (recv->rndv.imms++ == imm >> IMM_ID_BITS)
        rndv_complete_recv(recv, PATH_PUT);
}

const struct proto rndv_rdma_proto = {
    init,
    rndv_reg_release,
    rndv_reg_refresh,
    rndv_start_send,
    rndv_start_recv,
    rndv_rdma_add_hdr,
    rndv_rdma_on_match,
    rndv_rdma_on_match,
};
