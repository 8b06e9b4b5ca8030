#include "network.h"

#include "costs.h"
#include "payload.h"
#include "request.h"

#include <string.h>

enum { SLICE_BYTES = 2 * MTU, HEADER_BYTES = 32 };

static int64_t wire_time(size_t bytes)
{
    return (int64_t)((double)(bytes + HEADER_BYTES) * parameters.ns_per_byte);
}

/* The specification's table: 10, 20, 30, 40, 60, 80, 120 ... microseconds, and 655 ms for 0. */
static int64_t rnr_delay(unsigned code)
{
    if (code <= 1)
        return code ? 10000 : 655360000;
    return (int64_t)(code % 2 ? 30000 : 20000) << (code / 2 - 1);
}

/* ---- Completions ---- */

static void complete(struct completions *completions, struct request *request, int64_t now)
{
    if (completions->queue.length >= completions->capacity)
        violation("a completion queue of %u entries is overrun", completions->capacity);
    request->time = now;
    request->completion.qp_num = request->pair->number;
    queue_push(&completions->queue, request);
}

static void retire(struct pair *pair, int64_t now)
{
    for (struct request *send; (send = pair->first_sent) && send->phase == DONE;) {
        pair->first_sent = send->next_sent;
        if (send->completion.status || pair->signals_all || send->flags & IBV_SEND_SIGNALED)
            complete(pair->send_completions, send, now);
        else
            request_free(send);
    }
}

static void finish(struct request *send, enum ibv_wc_status status, int64_t now)
{
    send->completion.status = status;
    send->phase = DONE;
    retire(send->pair, now);
}

void network_fail(struct pair *pair, int64_t now)
{
    pair->state = IBV_QPS_ERR;
    for (struct request *send; (send = queue_pop(&pair->requests.queue));)
        finish(send, IBV_WC_WR_FLUSH_ERR, now);
    for (struct request *receive; (receive = queue_pop(&pair->own_receives));) {
        receive->completion.status = IBV_WC_WR_FLUSH_ERR;
        complete(pair->receive_completions, receive, now);
    }
}

/* ---- Events ---- */

static void schedule(struct request *request, enum phase phase, int64_t time)
{
    struct request **place = &fabric->calendar;

    request->phase = phase;
    request->time = time;
    while (*place && (*place)->time <= time)
        place = &(*place)->next;
    request->next = *place;
    *place = request;
}

static void flow_push(struct flow *flow, struct request *request)
{
    unsigned i = 0;

    while (i < fabric->active_count && fabric->active[i] != flow)
        i++;
    if (i == fabric->active_count)
        fabric->active[fabric->active_count++] = flow;
    queue_push(&flow->queue, request);
}

static bool is_write(const struct request *send)
{
    return send->opcode == IBV_WR_RDMA_WRITE || send->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static void hand_over(struct request *send, int64_t now)
{
    struct request *receive = send->receive;
    struct pair *target = send->target;
    size_t skip = target->type == IBV_QPT_UD ? GRH_BYTES : 0;
    struct ibv_wc *completion = &receive->completion;

    receive->pair = target;
    completion->opcode = is_write(send) ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
    completion->byte_len = (uint32_t)(send->bytes + skip);
    completion->wc_flags = send->opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM;
    completion->imm_data = send->completion.imm_data;
    completion->src_qp = send->pair->number;
    completion->slid = (uint16_t)(send->pair->port + 1);
    if (!is_write(send) && send->bytes + skip > receive->bytes) {
        completion->status = IBV_WC_LOC_LEN_ERR;
        send->completion.status = IBV_WC_REM_INV_REQ_ERR;
    } else if (!is_write(send)) {
        struct place to = own_place(receive, target->port, skip, IBV_ACCESS_LOCAL_WRITE);

        if (send->is_carried && to.count && to.pieces[0].iov_len >= send->bytes) {
            memcpy(receive->data, send->data, send->bytes);
            receive->carried = send->bytes;
            receive->remote_address = (uintptr_t)to.pieces[0].iov_base;
        } else {
            copy_payload(&to, send);
        }
    }
    complete(target->receive_completions, receive, now);
    if (completion->status)
        network_fail(target, now);
}

static void land(struct request *send, int64_t now)
{
    if (send->opcode == IBV_WR_RDMA_READ) {
        struct place to = own_place(send, send->pair->port, 0, IBV_ACCESS_LOCAL_WRITE);
        struct place from = remote_place(send, IBV_ACCESS_REMOTE_READ);
        struct request *next = send->pair->requests.queue.first;

        if (send->pair->state == IBV_QPS_RTS)
            copy_between(&to, &from, send->bytes);
        if (next)
            next->time = later(next->time, now - LANDING_NS);
        send->pair->reads--;
        finish(send, IBV_WC_SUCCESS, now);
        return;
    }
    if (is_write(send) && send->target->state != IBV_QPS_ERR) {
        struct place to = remote_place(send, IBV_ACCESS_REMOTE_WRITE);

        copy_payload(&to, send);
    }
    if (send->receive && send->target->state != IBV_QPS_ERR)
        hand_over(send, now);
    schedule(send, ACKNOWLEDGING, now + (send->pair->type == IBV_QPT_UD ? 0 : parameters.wire_ns));
}

static void acknowledge(struct request *send, int64_t now)
{
    struct pair *pair = send->pair;
    enum ibv_wc_status status = send->completion.status;

    finish(send, status, now);
    if (status && pair->type == IBV_QPT_RC)
        network_fail(pair, now);
}

/* Nothing answers for a destroyed queue pair, so all retries pass. Other failures are shortened. */
static int64_t time_to_fail(const struct request *send)
{
    bool is_alive = send->target && fabric->ports[send->target->port].clock != NEVER;

    return is_alive && !send->target->number ? send->pair->retry_ns : RETRANSMIT_NS;
}

/* Whether the other side takes the request now. If not, it has been dropped or put off. */
static bool is_accepted(struct flow *flow, struct request *send, bool is_last, int64_t now)
{
    unsigned index = send->target_number - FIRST_QP;
    struct pair *target = send->target = index < fabric->pair_count ? &fabric->pairs[index] : NULL;
    bool is_datagram = send->pair->type == IBV_QPT_UD;
    bool is_gone =
        !target || target->state == IBV_QPS_ERR || fabric->ports[target->port].clock == NEVER;
    bool is_ready = !is_gone && target->state >= IBV_QPS_RTR;
    bool needs_receive = is_write(send) ? send->opcode != IBV_WR_RDMA_WRITE && is_last
                                        : send->opcode != IBV_WR_RDMA_READ;

    if (is_ready &&
        (!needs_receive || send->receive || (send->receive = queue_pop(target->receives))))
        return true;
    if (is_datagram || is_gone) {
        send->completion.status = is_datagram ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR;
        schedule(queue_pop(&flow->queue), ACKNOWLEDGING,
                 now + (is_datagram ? LANDING_NS : time_to_fail(send)));
        return false;
    }
    int64_t round_trip = 2 * parameters.wire_ns;

    if (is_ready && send->pair->fails_on_rnr) {
        send->completion.status = IBV_WC_RNR_RETRY_EXC_ERR;
        schedule(queue_pop(&flow->queue), ACKNOWLEDGING, now + round_trip);
        return false;
    }
    /* What left before the refusal came back was sent in vain. */
    fabric->ports[flow->port].sends_at =
        now + (int64_t)min_size((size_t)wire_time(send->bytes), (size_t)round_trip);
    send->time =
        now + round_trip + (is_ready ? rnr_delay(target->rnr_timer) + FETCH_NS : RETRANSMIT_NS);
    return false;
}

static void transmit(struct flow *flow, int64_t now)
{
    struct request *send = flow->queue.first;
    bool asks = send->opcode == IBV_WR_RDMA_READ && send->phase == REQUESTED;
    size_t bytes = asks ? 0 : min_size(send->bytes - send->transmitted, SLICE_BYTES);
    bool is_last = asks || send->transmitted + bytes == send->bytes;

    if (send->phase == REQUESTED && !is_accepted(flow, send, is_last, now))
        return;
    struct port *to = &fabric->ports[(send->phase == RESPONDING ? send->pair : send->target)->port];
    int64_t duration = wire_time(bytes);

    fabric->ports[flow->port].sends_at = now + duration;
    flow->free_at = now + later(duration, is_last ? REQUEST_GAP_NS : 0);
    to->receives_at = later(now + parameters.wire_ns, to->receives_at) + duration;
    send->transmitted += bytes;
    if (!is_last)
        return;
    queue_pop(&flow->queue);
    if (asks) {
        send->pair->reads++;
        send->pair->responses.port = send->target->port;
        send->phase = RESPONDING;
        send->time = to->receives_at + FETCH_NS;
        flow_push(&send->pair->responses, send);
        return;
    }
    int64_t forwarding = (int64_t)((double)min_size(send->bytes, MTU) * FIRST_PACKET_NS_PER_BYTE);

    flow->last_landing = later(flow->last_landing, to->receives_at + forwarding + LANDING_NS);
    schedule(send, LANDING, flow->last_landing);
}

static int64_t start_of(const struct flow *flow)
{
    const struct request *send = flow->queue.first;
    const struct pair *pair = send->pair;

    if (send->phase == REQUESTED && pair->reads &&
        (send->flags & IBV_SEND_FENCE ||
         (send->opcode == IBV_WR_RDMA_READ && pair->reads >= pair->reads_max)))
        return NEVER;
    return later(later(send->time, flow->free_at), fabric->ports[flow->port].sends_at);
}

static struct flow *next_flow(int64_t *start)
{
    struct flow *next = NULL;

    *start = NEVER;
    for (unsigned i = 0; i < fabric->active_count; i++) {
        struct flow *flow = fabric->active[i];

        if (!flow->queue.first) {
            fabric->active[i--] = fabric->active[--fabric->active_count];
            continue;
        }
        int64_t time = start_of(flow);

        if (time < *start || (next && time == *start && flow->free_at < next->free_at)) {
            next = flow;
            *start = time;
        }
    }
    return next;
}

void network_advance(int64_t now)
{
    for (;;) {
        int64_t start;
        struct flow *flow = next_flow(&start);
        struct request *due =
            fabric->calendar && fabric->calendar->time <= start ? fabric->calendar : NULL;
        int64_t time = due ? due->time : start;

        if (time > now || (!due && !flow)) {
            fabric->next_event = time;
            return;
        }
        if (due) {
            fabric->calendar = due->next;
            (due->phase == LANDING ? land : acknowledge)(due, time);
        } else {
            transmit(flow, time);
        }
    }
}

void network_submit(struct request *send)
{
    struct pair *pair = send->pair;

    *(pair->first_sent ? &pair->last_sent->next_sent : &pair->first_sent) = send;
    pair->last_sent = send;
    if (pair->state == IBV_QPS_ERR) {
        finish(send, IBV_WC_WR_FLUSH_ERR, send->time);
        return;
    }
    flow_push(&pair->requests, send);
    if (send->time < fabric->next_event)
        fabric->next_event = send->time;
}
