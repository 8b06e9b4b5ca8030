/* Posting and polling. */
#include "calls.h"
#include "costs.h"
#include "payload.h"
#include "request.h"

#include <errno.h>

static void take_pieces(struct request *request, const struct ibv_sge *pieces, int count)
{
    request->piece_count = count;
    for (int i = 0; i < count; i++) {
        request->pieces[i] = pieces[i];
        request->bytes += pieces[i].length;
    }
}

static void carry(struct request *send)
{
    for (int i = 0; i < send->piece_count; i++) {
        const struct ibv_sge *piece = &send->pieces[i];
        uint64_t start = send->flags & IBV_SEND_INLINE
                             ? piece->addr
                             : address_of(piece->lkey, own_port, piece->addr, piece->length, 0);

        memcpy(send->data + send->carried, (void *)start, piece->length);
        send->carried += piece->length;
    }
    send->is_carried = true;
}

static int post_one(struct pair *pair, const struct ibv_send_wr *wr, int64_t known_at)
{
    static const enum ibv_wc_opcode completions[] = {
        [IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
        [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
        [IBV_WR_SEND] = IBV_WC_SEND,
        [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
        [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
    };
    bool is_read = wr->opcode == IBV_WR_RDMA_READ;
    bool is_inline = wr->send_flags & IBV_SEND_INLINE && !is_read;

    if (wr->opcode > IBV_WR_RDMA_READ || pair->state < IBV_QPS_RTS)
        return EINVAL;
    if (pair->posted - pair->retired >= pair->limits.max_send_wr ||
        wr->num_sge > (int)pair->limits.max_send_sge)
        return ENOMEM;
    struct request *send = request_new(pair, wr->wr_id);

    take_pieces(send, wr->sg_list, wr->num_sge);
    if (is_inline && send->bytes > pair->limits.max_inline_data) {
        request_free(send);
        return ENOMEM;
    }
    send->opcode = wr->opcode;
    send->flags = wr->send_flags;
    send->serial = ++pair->posted;
    send->target_number = pair->type == IBV_QPT_UD ? wr->wr.ud.remote_qpn : pair->remote_number;
    send->remote_address = wr->wr.rdma.remote_addr;
    send->remote_key = wr->wr.rdma.rkey;
    send->completion.opcode = completions[wr->opcode];
    send->completion.imm_data = wr->imm_data;
    send->completion.byte_len = (uint32_t)send->bytes;
    send->time = known_at + (is_inline || is_read || !send->bytes ? 0 : FETCH_NS);
    if (!is_read && send->bytes <= INLINE_MAX)
        carry(send);
    network_submit(send);
    return 0;
}

/* A lone request is pushed to the adapter with the doorbell; a chain has to be fetched. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    int64_t now = call_begin(), cost = POST_NS;
    int error = 0;

    for (const struct ibv_send_wr *further = wr->next; further; further = further->next)
        cost += CHAINED_NS;
    int64_t known_at = now + cost + DOORBELL_NS + (wr->next ? FETCH_NS : 0);

    for (; wr && !error; wr = wr->next) {
        error = post_one(PAIR(qp), wr, known_at);
        if (error)
            *bad = wr;
    }
    call_end(cost);
    return error;
}

static int post_receives(struct pair *pair, struct queue *queue, unsigned capacity,
                         struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    int64_t now = call_begin(), cost = 0;

    for (; wr && queue->length < capacity && wr->num_sge <= PIECES_MAX; wr = wr->next) {
        struct request *receive = request_new(pair, wr->wr_id);

        take_pieces(receive, wr->sg_list, wr->num_sge);
        queue_push(queue, receive);
        cost += CHAINED_NS;
    }
    if (pair && pair->state == IBV_QPS_ERR)
        network_fail(pair, now);
    if (wr)
        *bad = wr;
    call_end(cost);
    return wr ? ENOMEM : 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    return post_receives(PAIR(qp), &PAIR(qp)->own_receives, PAIR(qp)->limits.max_recv_wr, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    return post_receives(NULL, &QUEUE(srq)->queue, QUEUE(srq)->capacity, wr, bad);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *found)
{
    struct queue *queue = &QUEUE(cq)->queue;
    int64_t now = call_begin();
    int count = 0;

    while (count < most && queue->first && queue->first->time <= now) {
        struct request *request = queue_pop(queue);

        if (request->serial)
            request->pair->retired = request->serial;
        else if (request->carried)
            memcpy((void *)request->remote_address, request->data, request->carried);
        if (request->pair->number)
            found[count++] = request->completion;
        request_free(request);
    }
    call_end(POLL_NS + (int64_t)count * COMPLETION_NS);
    return count;
}

static int req_notify_cq(UNUSED struct ibv_cq *cq, UNUSED int solicited_only)
{
    return 0;
}

const struct ibv_context_ops fast_path = {
    .post_send = post_send,
    .post_recv = post_recv,
    .post_srq_recv = post_srq_recv,
    .poll_cq = poll_cq,
    .req_notify_cq = req_notify_cq,
};
