/* Completion queues, shared receive queues, address handles and queue pairs. */
#include "calls.h"
#include "request.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

static uint32_t new_queue(unsigned capacity)
{
    fabric_lock();
    uint32_t handle = fabric->queue_count++;

    fabric_unlock();
    if (handle >= CQS_MAX)
        violation("more than %d queues", CQS_MAX);
    fabric->queues[handle].capacity = capacity;
    return handle;
}

/* It never fires: threads that sleep on completions are not modelled. */
struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    return NEW(struct ibv_comp_channel, context, eventfd(0, EFD_CLOEXEC), 0);
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    close(channel->fd);
    free(channel);
    return 0;
}

int ibv_get_cq_event(UNUSED struct ibv_comp_channel *channel, UNUSED struct ibv_cq **cq,
                     UNUSED void **cq_context)
{
    errno = EAGAIN;
    return -1;
}

void ibv_ack_cq_events(UNUSED struct ibv_cq *cq, UNUSED unsigned nevents)
{
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, UNUSED int comp_vector)
{
    return NEW(struct ibv_cq, .context = context, .channel = channel, .cq_context = cq_context,
               .handle = new_queue((unsigned)cqe), .cqe = cqe);
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    cq->cqe = cqe;
    QUEUE(cq)->capacity = (unsigned)cqe;
    return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    free(cq);
    return 0;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init_attr)
{
    return NEW(struct ibv_srq, .context = pd->context, .pd = pd,
               .srq_context = init_attr->srq_context, .handle = new_queue(init_attr->attr.max_wr));
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    free(srq);
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, UNUSED struct ibv_ah_attr *attr)
{
    return NEW(struct ibv_ah, pd->context, pd, 0);
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    free(ah);
    return 0;
}

/* An adapter rounds its entries up, and says so. */
static uint32_t granted_inline(uint32_t asked)
{
    if (asked < 64)
        return 60;
    return asked < 125 ? 124 : INLINE_MAX;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init_attr)
{
    if (init_attr->cap.max_inline_data > INLINE_MAX || init_attr->cap.max_send_sge > PIECES_MAX ||
        (init_attr->qp_type != IBV_QPT_RC && init_attr->qp_type != IBV_QPT_UD)) {
        errno = EINVAL;
        return NULL;
    }
    fabric_lock();
    uint32_t handle = fabric->pair_count++;
    struct pair *pair = &fabric->pairs[handle];

    if (handle >= QPS_MAX)
        violation("more than %d queue pairs", QPS_MAX);
    init_attr->cap.max_inline_data = granted_inline(init_attr->cap.max_inline_data);
    *pair = (struct pair){
        .number = FIRST_QP + handle,
        .port = own_port,
        .type = init_attr->qp_type,
        .limits = init_attr->cap,
        .signals_all = init_attr->sq_sig_all,
        .requests.port = own_port,
        .receives = init_attr->srq ? &QUEUE(init_attr->srq)->queue : &pair->own_receives,
        .send_completions = QUEUE(init_attr->send_cq),
        .receive_completions = QUEUE(init_attr->recv_cq),
    };
    fabric_unlock();
    return NEW(struct ibv_qp, .context = pd->context, .qp_context = init_attr->qp_context, .pd = pd,
               .send_cq = init_attr->send_cq, .recv_cq = init_attr->recv_cq, .srq = init_attr->srq,
               .handle = handle, .qp_num = pair->number, .qp_type = init_attr->qp_type);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    struct pair *pair = PAIR(qp);
    int64_t now = call_begin();

    if (mask & IBV_QP_DEST_QPN)
        pair->remote_number = attr->dest_qp_num;
    if (mask & IBV_QP_MAX_QP_RD_ATOMIC)
        pair->reads_max = attr->max_rd_atomic;
    if (mask & IBV_QP_MIN_RNR_TIMER)
        pair->rnr_timer = attr->min_rnr_timer;
    if (mask & IBV_QP_TIMEOUT)
        pair->retry_ns = (INT64_C(4096) << attr->timeout) * (attr->retry_cnt + 1);
    if (mask & IBV_QP_RNR_RETRY)
        pair->fails_on_rnr = attr->rnr_retry == 0;
    if (mask & IBV_QP_STATE)
        pair->state = qp->state = attr->qp_state;
    while (pair->state == IBV_QPS_RESET && pair->own_receives.first)
        request_free(queue_pop(&pair->own_receives));
    if (mask & IBV_QP_STATE && pair->state == IBV_QPS_ERR) {
        network_fail(pair, now);
        if (qp->srq)
            raise_async_event(qp->context,
                              (struct ibv_async_event){{.qp = qp}, IBV_EVENT_QP_LAST_WQE_REACHED});
    }
    call_end(0);
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, UNUSED int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
    *attr = (struct ibv_qp_attr){.qp_state = PAIR(qp)->state,
                                 .cap = PAIR(qp)->limits,
                                 .dest_qp_num = PAIR(qp)->remote_number};
    *init_attr = (struct ibv_qp_init_attr){.cap = PAIR(qp)->limits, .qp_type = qp->qp_type};
    return 0;
}

int ibv_query_qp_data_in_order(UNUSED struct ibv_qp *qp, UNUSED enum ibv_wr_opcode op,
                               UNUSED uint32_t flags)
{
    return 1;
}

/* Its completions are dropped when they are polled. */
int ibv_destroy_qp(struct ibv_qp *qp)
{
    int64_t now = call_begin();

    network_fail(PAIR(qp), now);
    PAIR(qp)->number = 0;
    free(qp);
    call_end(0);
    return 0;
}
