/*
 * For a message that fits a packet and lies in registered memory. A put spares it both copies, but
 * needs the CTS. So the receive sends that early, and the send goes eagerly if it has not come,
 * unless its handle has enough data to make up for the wait.
 */
#include "proto/eager.h"
#include "proto/rndv.h"
#include "proto/rndv_rdma.h"

static bool init(struct request *request)
{
    const struct capabilities *can = peer_capabilities(request->peer);
    const struct layout *layout = &request->layout;

    return layout->bytes >= can->put_bytes && layout->bytes <= can->eager_bytes &&
           request->coll_op == COLL_OP_NONE && layout_is_contiguous(layout) &&
           segment_containing(layout_start(layout), layout->bytes) && rndv_rdma_proto.init(request);
}

static void start_send(struct request *send)
{
    const struct match_queue *queue = send->queue;

    if (seq_find(&queue->unexpected_cts, send->match.seq) ||
        (send->flags & REQUEST_BULK && queue->expects_cts))
        rndv_start_send(send);
    else
        eager_start(send);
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
