/*
 * Connection set-up over an unreliable-datagram queue pair, which needs no IP address.
 *
 * There is one message, which says how far its sender has got, and is repeated until the connection
 * is up. Whoever gets it goes one state further than that, and answers. Each side has only one
 * queue pair for the other, so when both begin at once nobody has to give way. If the peer has gone
 * on to a new generation, ours is connected afresh, and stays the same generation.
 *
 * A side that gives up says CONN_CLOSED. One that closes before it has been up says CONN_CLOSING,
 * to hear that again in case it was lost.
 *
 * Anybody on the fabric can send to such a queue pair. Its Q_Key is random, so that the adapter
 * drops nearly all strays, and a receive takes the longest datagram that there is: one that is too
 * short fails, and on some adapters takes the queue pair with it.
 */
#include "base/heap.h"
#include "closing.h"
#include "conn.h"
#include "conn_cache.h"
#include "diagnosis.h"
#include "queues.h"
#include "resolution.h"

#include <errno.h>
#include <string.h>

enum { INBOUND_MAX = 48, OUTBOUND_MAX = 16, DATAGRAM_SLOT = 192, GRH_BYTES = 40 };
enum { DATAGRAM_MAX = 4096 };

struct datagram {
    struct conn_request request;
    struct verbs_address sender;
};

_Static_assert(GRH_BYTES + sizeof(struct datagram) <= DATAGRAM_SLOT, "a datagram fits its slot");
_Static_assert((size_t)(INBOUND_MAX + OUTBOUND_MAX) * DATAGRAM_SLOT + DATAGRAM_MAX <=
                       SETUP_BUFFER_BYTES &&
                   INBOUND_MAX + OUTBOUND_MAX <= SETUP_COMPLETIONS_MAX,
               "the interface provides for all slots");

/* Slots from INBOUND_MAX on are outbound, used in turn. Then comes the receives' overflow area. */
struct datagram_port {
    struct ibv_qp *qp;
    uint32_t outbound_count;
    uint64_t sent, completed;
    struct outbound {
        struct ibv_ah *handle; /* which must outlive the request */
        bool is_orphan;        /* its connection has been released */
    } outbound[OUTBOUND_MAX];
};

static char *slot_memory(const struct verbs *verbs, uint32_t slot)
{
    return queues_setup_buffer(verbs) + (size_t)slot * DATAGRAM_SLOT;
}

static bool post_inbound(struct verbs *verbs, uint32_t slot)
{
    struct datagram_port *port = verbs->setup_state;
    uint32_t key = verbs->buffers_mr->lkey;
    struct ibv_sge sges[] = {
        {(uintptr_t)slot_memory(verbs, slot), DATAGRAM_SLOT, key},
        {(uintptr_t)slot_memory(verbs, INBOUND_MAX + OUTBOUND_MAX), DATAGRAM_MAX, key}};
    struct ibv_recv_wr request = {work_id(WORK_SETUP, slot, 0), NULL, sges, 2}, *rejected;
    int error = ibv_post_recv(port->qp, &request, &rejected);

    return !error || diagnose_call(verbs, "post a receive for connection requests", error);
}

static bool make_ready(struct verbs *verbs, struct ibv_qp *qp)
{
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = verbs->port.pkey_index,
                               .port_num = verbs->port.number,
                               .qkey = verbs->address.qkey};
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR}, sending = {.qp_state = IBV_QPS_RTS};
    int error = verbs->api.ibv_modify_qp(
        qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

    if (!error)
        error = verbs->api.ibv_modify_qp(qp, &receiving, IBV_QP_STATE);
    if (!error)
        error = verbs->api.ibv_modify_qp(qp, &sending, IBV_QP_STATE | IBV_QP_SQ_PSN);
    return !error || diagnose_call(verbs, "start the queue pair for connection requests", error);
}

static bool datagram_open(struct verbs *verbs)
{
    size_t depth_max = (size_t)verbs->port.device.max_qp_wr;
    uint32_t inbound = (uint32_t)min_size(INBOUND_MAX, depth_max);
    struct datagram_port *port = verbs->setup_state = heap_allocate(1, sizeof *port);

    if (!port)
        return errmsg_set(&verbs->base.err, "out of memory");
    port->outbound_count = (uint32_t)min_size(OUTBOUND_MAX, depth_max);
    struct ibv_qp_init_attr attributes = {
        .send_cq = verbs->cq,
        .recv_cq = verbs->cq,
        .cap = {port->outbound_count, inbound, .max_send_sge = 1, .max_recv_sge = 2},
        .qp_type = IBV_QPT_UD,
    };

    port->qp = verbs->api.ibv_create_qp(verbs->pd, &attributes);
    if (!port->qp)
        return diagnose_call(verbs, "create the queue pair for connection requests", errno);
    verbs->address.datagram_qp = port->qp->qp_num;
    if (!make_ready(verbs, port->qp))
        return false;
    for (uint32_t slot = 0; slot < inbound; slot++)
        if (!post_inbound(verbs, slot))
            return false;
    return true;
}

static void complete_oldest(struct verbs *verbs)
{
    struct datagram_port *port = verbs->setup_state;
    const struct outbound *oldest = &port->outbound[port->completed++ % port->outbound_count];

    if (oldest->is_orphan)
        verbs->api.ibv_destroy_ah(oldest->handle);
}

static void datagram_close(struct verbs *verbs)
{
    struct datagram_port *port = verbs->setup_state;

    if (port && port->qp)
        verbs->api.ibv_destroy_qp(port->qp);
    while (port && port->completed < port->sent)
        complete_oldest(verbs);
    free(port);
}

static bool send_datagram(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;
    struct datagram_port *port = verbs->setup_state;
    struct ibv_ah_attr path = port_path_to(&verbs->port, &conn->peer.port);

    /* With no slot free it is as if lost, and the next retry makes up for it. */
    if (port->sent - port->completed == port->outbound_count)
        return true;
    if (!conn->setup_state) {
        resolution_attempt(conn);
        if (!(conn->setup_state = verbs->api.ibv_create_ah(verbs->pd, &path)))
            return resolution_on_error(conn, errno);
        resolution_end(conn);
    }
    uint32_t slot = INBOUND_MAX + (uint32_t)(port->sent++ % port->outbound_count);
    struct datagram datagram = {conn_request_for(conn, conn->peer.job_key), verbs->address};
    struct ibv_sge sge = {(uintptr_t)slot_memory(verbs, slot), sizeof datagram,
                          verbs->buffers_mr->lkey};
    struct ibv_send_wr *rejected,
        request = {
            .wr_id = work_id(WORK_SETUP, slot, 0),
            .sg_list = &sge,
            .num_sge = 1,
            .opcode = IBV_WR_SEND,
            .send_flags = IBV_SEND_SIGNALED,
            .wr.ud = {conn->setup_state, conn->peer.datagram_qp, conn->peer.qkey},
        };

    port->outbound[slot - INBOUND_MAX] = (struct outbound){conn->setup_state};
    memcpy(slot_memory(verbs, slot), &datagram, sizeof datagram);
    int error = ibv_post_send(port->qp, &request, &rejected);

    return !error || diagnose_call(verbs, "send a connection request", error);
}

static void release_handle(struct verbs_conn *conn)
{
    struct datagram_port *port = conn->verbs->setup_state;
    struct ibv_ah *handle = conn->setup_state;

    conn->setup_state = NULL;
    for (uint64_t i = port->sent; handle && i > port->completed; i--) {
        struct outbound *each = &port->outbound[(i - 1) % port->outbound_count];

        if (each->handle == handle) {
            each->is_orphan = true;
            return;
        }
    }
    if (handle)
        conn->verbs->api.ibv_destroy_ah(handle);
}

/* A failure is like a loss here. */
static void say_closed(struct verbs_conn *conn)
{
    assert(conn->state == CONN_CLOSED);
    send_datagram(conn);
    release_handle(conn);
}

static void datagram_forget(struct verbs_conn *conn)
{
    if (conn->state == CONN_CLOSED && conn->setup_state && conn->has_answered && !conn->has_been_up)
        say_closed(conn);
    else
        release_handle(conn);
}

/* Adapters reuse the numbers of queue pairs, so a late packet must not fit a later generation. */
static uint32_t first_psn(uint64_t sender_key, uint32_t sender, uint32_t receiver)
{
    return (uint32_t)((sender_key + ((uint64_t)sender << 32 | receiver)) *
                          UINT64_C(0x9e3779b97f4a7c15) >>
                      40);
}

static bool connect_to_sender(struct verbs_conn *conn)
{
    const struct verbs *verbs = conn->verbs;
    struct route_to_peer route = {
        .path = port_path_to(&verbs->port, &conn->peer.port),
        .mtu = (enum ibv_mtu)min_size(verbs->port.address.mtu, conn->peer.port.mtu),
        .send_psn = first_psn(verbs->address.job_key, conn->generation, conn->request.generation),
        .receive_psn = first_psn(conn->peer.job_key, conn->request.generation, conn->generation),
    };

    return (conn->state == CONN_NEW || conn_reset(conn, conn->pkey_index)) &&
           conn_begin_receiving(conn, &route);
}

static bool datagram_send_request(struct verbs_conn *conn)
{
    const struct conn_request *request = &conn->request;

    if (!conn->has_request)
        return send_datagram(conn);
    if ((conn->state == CONN_NEW || request->generation != conn->partner.generation) &&
        !connect_to_sender(conn))
        return false;
    if (conn->state == CONN_NEW)
        return true;
    bool is_connected_to_us =
        request->state >= CONN_RECEIVING && request->partner_generation == conn->generation;

    conn->has_request = false;
    if (is_connected_to_us && request->state >= CONN_CONFIRMED) {
        conn_established(conn, true);
        return true;
    }
    if (is_connected_to_us && conn->state == CONN_RECEIVING)
        conn_confirm(conn);
    return send_datagram(conn);
}

static bool on_closed(struct verbs_conn *conn, uint32_t generation)
{
    if (conn->has_been_up || serial_before(generation, conn->partner.generation))
        return true;
    if (conn->state == CONN_CONFIRMED && conn_is_connecting(conn))
        return conn_reset(conn, conn->pkey_index);
    if (conn->state == CONN_CLOSING)
        closing_on_peer_gone(conn);
    return true;
}

static bool on_datagram(struct verbs *verbs, const struct datagram *datagram)
{
    struct verbs_conn *conn = conn_to_rank(verbs, datagram->request.rank);
    uint32_t generation = datagram->request.generation;

    if (!conn)
        return false;
    if (datagram->request.state == CONN_CLOSED)
        return on_closed(conn, generation);
    if (datagram->request.state == CONN_CLOSING) {
        if (conn->state == CONN_CLOSED && conn->knows_address && !conn->has_been_up)
            say_closed(conn);
        return true;
    }
    bool is_past_set_up =
        conn->state == CONN_CLOSED ? conn->has_been_up : !conn_is_connecting(conn);

    if (serial_before(generation, conn->request.generation) ||
        (is_past_set_up && generation == conn->partner.generation))
        return true;
    conn->peer = datagram->sender;
    conn->knows_address = true;
    conn->request = datagram->request;
    return conn_cache_on_request(conn);
}

static bool datagram_completed(struct verbs *verbs, const struct ibv_wc *completion)
{
    uint32_t slot = work_index_of(completion->wr_id);
    struct datagram datagram;
    bool has_failed = completion->status != IBV_WC_SUCCESS;

    if (has_failed && (slot >= INBOUND_MAX || completion->status == IBV_WC_WR_FLUSH_ERR))
        return diagnose_completion(verbs, NULL, completion);
    if (slot >= INBOUND_MAX) {
        complete_oldest(verbs);
        return true;
    }
    memcpy(&datagram, slot_memory(verbs, slot) + GRH_BYTES, sizeof datagram);
    verbs->base.err_rank = -1;
    if (!post_inbound(verbs, slot))
        return false;
    if (has_failed || completion->byte_len != GRH_BYTES + sizeof datagram ||
        !conn_request_is_for_us(verbs, &datagram.request))
        return true;
    return on_datagram(verbs, &datagram);
}

const struct setup setup_by_datagram = {
    .open = datagram_open,
    .close = datagram_close,
    .send_request = datagram_send_request,
    .forget = datagram_forget,
    .completed = datagram_completed,
};
