/*
 * For a message that fits a packet and lies in registered memory. A put spares it both copies, but
 * needs the CTS. So a long enough receive sends that early. If it has not come, the send waits for
 * it only if later ones keep the link busy meanwhile. Else it goes eagerly, and if it can without a
 * copy.
 */
#include "proto/eager.h"
#include "proto/rndv.h"
#include "proto/rndv_rdma.h"

static bool init(struct request *request)
{
    const struct capabilities *can = peer_capabilities(request->peer);
    const struct layout *layout = &request->layout;
    bool suits_put = layout->bytes >= can->put_bytes;
    bool suits_zcopy = request->is_send && request->peer->transport->send_zcopy &&
                       layout->bytes >= can->zcopy_bytes;

    if (!(suits_put || suits_zcopy) || layout->bytes > can->eager_bytes ||
        request->coll_op != COLL_OP_NONE || !layout_is_contiguous(layout) ||
        !segment_containing(layout_start(layout), layout->bytes) || !rndv_rdma_proto.init(request))
        return false;
    if (!suits_put)
        request->flags &= (uint16_t)~REQUEST_RDMA;
    return true;
}

/*
 * A zero-copy send completes only after a round trip. That costs nothing where the program waits
 * for other messages too, but would slow down a stream of sends that are waited for one by one.
 */
static bool is_part_of_exchange(struct request *send)
{
    const struct match_queue *queues = match_queue_owner(send->queue)->queues;

    return send->flags & REQUEST_IN_MULTIPLE || !list_is_empty(&queues[MATCH_PLAIN].posted.list) ||
           !list_is_empty(&queues[MATCH_PLUS].posted.list) ||
           !list_is_empty(&queues[MATCH_MINUS].posted.list);
}

static struct transfer *zcopy_transfer(struct request *send)
{
    if (!send->peer->transport->send_zcopy || send->rdma.remote || !is_part_of_exchange(send))
        return NULL;
    rndv_reg_plan_ahead(send);
    return send->rdma.transfer;
}

static void start_send(struct request *send)
{
    if (send->flags & REQUEST_BULK || seq_find(&send->queue->unexpected_cts, send->match.seq))
        rndv_start_send(send);
    else
        eager_start_zcopy(send, zcopy_transfer(send));
}

const struct proto hybrid_proto = {
    init,
    rndv_reg_release,
    .start_send = start_send,
    rndv_start_recv,
    rndv_rdma_add_hdr,
    rndv_rdma_on_match,
    rndv_rdma_on_match,
};
