#include "polling.h"

#include "bulk.h"
#include "closing.h"
#include "conn.h"
#include "diagnosis.h"
#include "queues.h"
#include "sending.h"
#include "transfer.h"
#include "window.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>

bool polling_refill(struct verbs *verbs)
{
    int error = queues_post_slots(verbs, verbs->consumed);

    if (unlikely(error)) {
        verbs->base.err_rank = -1;
        return diagnose_call(verbs, "post a receive", error);
    }
    verbs->consumed = NULL;
    verbs->refill_countdown = (int)refill_threshold(verbs->sizing.credits);
    return true;
}

static NOINLINE void on_credits_due(struct verbs_conn *conn)
{
    window_on_stream(conn);
    conn_schedule_flush(conn);
}

static ALWAYS_INLINE void owe_credit(struct verbs_conn *conn)
{
    conn->credits_to_return++;
    if (unlikely(conn_must_return_credits(conn)))
        on_credits_due(conn);
}

/* A packet proves that the peer has confirmed, even if we have begun to close in the meantime. */
static COLD NOINLINE void on_first_packet(struct verbs_conn *conn)
{
    if (conn->owner != conn) /* a bulk connection waits for the last offer, which is on its way */
        return;
    if (conn->state != CONN_CLOSING)
        conn_established(conn, false);
    conn->has_been_up = true;
}

/* One that only returns credits has cost none. */
static NOINLINE void on_empty_packet(struct verbs_conn *conn, uint32_t immediate)
{
    conn->empty_packets++;
    if (immediate > CONTROL_QP_NUMBER) {
        conn->has_failed |= immediate & CONTROL_BULK && !bulk_on_offer(conn, immediate);
        window_on_control(conn, immediate);
        conn->credits_to_return++;
    } else {
        conn->credits += (int32_t)immediate;
    }
    conn_schedule_flush(conn);
}

static inline struct receive_slot *slot_of(const struct verbs *verbs,
                                           const struct ibv_wc *completion)
{
    return (void *)((char *)verbs->receive_slots + (uint32_t)completion->wr_id);
}

/* Returns whether it has made an event. */
static ALWAYS_INLINE bool on_receive(struct verbs *verbs, const struct ibv_wc *completion,
                                     struct event *event)
{
    struct receive_slot *slot = slot_of(verbs, completion);
    struct verbs_conn *conn = conn_by_qp_number(verbs, completion->qp_num);
    uint32_t immediate = ntohl(completion->imm_data);

    slot->request.next = verbs->consumed;
    verbs->consumed = &slot->request;
    verbs->refill_countdown--;
    if (unlikely(conn->state != CONN_UP))
        on_first_packet(conn);
    conn->heard = HEARD_NOW;
    event->rank = conn->base.rank;
    if (completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
        conn->owner->received++;
        owe_credit(conn->owner);
        event->type = EVENT_IMMEDIATE;
        event->imm = immediate;
        return true;
    }
    conn->received++;
    if (unlikely(!completion->byte_len)) {
        on_empty_packet(conn, immediate);
        return false;
    }
    conn->credits += (int32_t)immediate;
    owe_credit(conn);
    if (unlikely(!list_is_empty(&conn->pending_puts)))
        conn_schedule_flush(conn);
    event->type = EVENT_PACKET;
    event->packet.data = (const void *)(uintptr_t)slot->sge.addr;
    event->packet.bytes = completion->byte_len;
    return true;
}

/* Before its credit can go back. */
static NOINLINE bool replace_own_receive(struct verbs *verbs, const struct ibv_wc *completion)
{
    struct receive_slot *slot = slot_of(verbs, completion);
    struct verbs_conn *conn = slot->holder;

    slot->holder = NULL;
    return own_receives_post(conn, 1);
}

/* Own receives are flushed with a queue pair that fails, for which a send or an event says why. */
static COLD bool on_failed_receive(struct verbs *verbs, const struct ibv_wc *completion)
{
    return (!verbs->srq && completion->status == IBV_WC_WR_FLUSH_ERR) ||
           diagnose_completion(verbs, conn_by_qp_number(verbs, completion->qp_num), completion);
}

/* One of an earlier generation may still be in the queue. */
static inline bool on_send(struct verbs *verbs, const struct ibv_wc *completion)
{
    struct verbs_conn *conn = verbs->conns[work_index_of(completion->wr_id)];
    uint32_t serial = (uint32_t)completion->wr_id;

    if (unlikely(!serial_before(conn->retired, serial)))
        return true;
    if (unlikely(completion->status != IBV_WC_SUCCESS))
        return closing_on_peer_gone(conn->owner) || diagnose_completion(verbs, conn, completion);
    sending_retire(conn, serial);
    return true;
}

static NOINLINE int report_transfers(struct verbs *verbs, struct event *events, int count)
{
    for (; count < EVENTS_PER_POLL && !list_is_empty(&verbs->finished_transfers); count++) {
        struct transfer *transfer =
            container_of(verbs->finished_transfers.next, struct transfer, node);

        list_remove(&transfer->node);
        events[count] =
            (struct event){EVENT_TRANSFERRED, transfer->conn->base.rank, .owner = transfer->owner};
    }
    return count;
}

static NOINLINE bool flush_conns(struct verbs *verbs)
{
    list_for_each_safe(node, &verbs->flush_list) {
        list_remove(node);
        if (!sending_flush(&container_of(node, struct verbs_conn, in_flush_list)->base))
            return false;
    }
    return true;
}

static ALWAYS_INLINE int finish_poll(struct verbs *verbs, struct event events[], int count)
{
    if (unlikely(!list_is_empty(&verbs->finished_transfers)))
        count = report_transfers(verbs, events, count);
    return likely(list_is_empty(&verbs->flush_list)) || flush_conns(verbs) ? count : -1;
}

static NOINLINE int take_completions(struct verbs *verbs, const struct ibv_wc completions[],
                                     int completed, struct event events[EVENTS_PER_POLL])
{
    int count = 0;

    if (unlikely(completed < 0)) {
        verbs->base.err_rank = -1;
        errmsg_set(&verbs->base.err, "its completion queue cannot be read; see the kernel log");
        return -1;
    }
    if (!completed && verbs->consumed && !polling_refill(verbs))
        return -1;
    for (const struct ibv_wc *each = completions; each < completions + completed; each++) {
        enum work_kind kind = work_kind_of(each->wr_id);
        bool is_healthy = true;

        if (kind == WORK_SEND)
            is_healthy = on_send(verbs, each);
        else if (unlikely(kind == WORK_SETUP))
            is_healthy = verbs->setup->completed(verbs, each);
        else if (unlikely(each->status != IBV_WC_SUCCESS))
            is_healthy = on_failed_receive(verbs, each);
        else if (unlikely(kind == WORK_OWN_RECEIVE) && !replace_own_receive(verbs, each))
            is_healthy = false;
        else
            count += on_receive(verbs, each, &events[count]);
        if (unlikely(!is_healthy))
            return -1;
    }
    return finish_poll(verbs, events, count);
}

/*
 * Consumed slots go back in batches, and whenever there is nothing else to do, so that a packet
 * seldom waits for that. The two usual cases, nothing and one packet, make no further call.
 */
int polling_poll(struct iface *iface, struct event events[EVENTS_PER_POLL])
{
    struct ibv_wc completions[COMPLETIONS_PER_POLL];
    struct verbs *verbs = verbs_of(iface);

    if (unlikely(verbs->refill_countdown < 0) && !polling_refill(verbs))
        return -1;
    int completed = ibv_poll_cq(verbs->cq, COMPLETIONS_PER_POLL, completions);

    verbs->was_cq_empty = !completed;
    if (completed == 1 && likely(completions->status == IBV_WC_SUCCESS) &&
        work_kind_of(completions->wr_id) == WORK_RECEIVE)
        return finish_poll(verbs, events, on_receive(verbs, completions, events));
    if (!completed && !verbs->consumed)
        return finish_poll(verbs, events, 0);
    return take_completions(verbs, completions, completed, events);
}

bool polling_open_channel(struct verbs *verbs)
{
    verbs->channel = verbs->api.ibv_create_comp_channel(verbs->port.context);
    if (!verbs->channel || fcntl(verbs->channel->fd, F_SETFL, O_NONBLOCK) != 0)
        return diagnose_call(verbs, "create a completion channel", errno);
    verbs->base.descriptor = verbs->channel->fd;
    return true;
}

/* An event that is not acknowledged blocks the destruction of the queue. */
void polling_arm(struct iface *iface)
{
    struct verbs *verbs = verbs_of(iface);
    struct ibv_cq *cq;
    void *context;

    while (verbs->api.ibv_get_cq_event(verbs->channel, &cq, &context) == 0)
        verbs->api.ibv_ack_cq_events(cq, 1);
    ibv_req_notify_cq(verbs->cq, 0);
}

/* A connection that is connecting or closing has a timer. */
bool polling_is_quiet(struct iface *iface)
{
    const struct verbs *verbs = verbs_of(iface);

    return verbs->was_cq_empty && list_is_empty(&verbs->flush_list) &&
           list_is_empty(&verbs->finished_transfers) && list_is_empty(&verbs->connecting) &&
           !verbs->needs_scan;
}
