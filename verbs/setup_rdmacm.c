/*
 * Connection set-up through librdmacm, which asks the subnet manager or the IP stack for the path.
 * The queue pairs stay ours. When both sides connect at once, the lower rank's request wins. A
 * request that times out, because the peer is computing, is simply sent again.
 *
 * A connection's set-up state is its rdma_cm_id. With `has_request`, the peer's request or reply
 * has come on it and is still to be answered. Else the connection has a request outstanding while
 * it is CONN_NEW, has accepted the peer's while it is CONN_RECEIVING, and has had its own accepted
 * while it is CONN_CONFIRMED.
 */
#include "base/heap.h"
#include "closing.h"
#include "conn.h"
#include "conn_cache.h"
#include "diagnosis.h"
#include "rdmacm.h"
#include "resolution.h"
#include "sending.h"

#include <errno.h>
#include <string.h>

/* ARP goes on between our attempts, whereas a query of the subnet manager is lost with its id. */
enum { ADDRESS_TIMEOUT_MS = ARP_TIMEOUT / MILLISECOND, ROUTE_TIMEOUT_MS = 10000 };

enum { RETRY_MAX = 7, CONFIRMED_ATTEMPTS_MAX = 8 };

/* The reason that a peer's kernel gives when nobody listens on the port any more. */
enum { REJECTED_NO_LISTENER = 8 };

/* With librdmacm's 56 bytes there is no room for an address; the reply needs only the job key. */
struct private_data {
    struct conn_request request;
    uint64_t sender_job_key;
};

/* An id cannot be destroyed before its events are acknowledged, so we work on copies. */
struct cm_event {
    enum rdma_cm_event_type type;
    int status;
    struct rdma_cm_id *id;
    struct private_data data;
};

static bool rdmacm_open(struct verbs *verbs)
{
    verbs->setup_state = heap_allocate(1, sizeof(struct rdmacm));
    if (!verbs->setup_state)
        return errmsg_set(&verbs->base.err, "out of memory");
    return rdmacm_listen(verbs->setup_state, verbs);
}

static void rdmacm_close_setup(struct verbs *verbs)
{
    if (verbs->setup_state)
        rdmacm_close(verbs->setup_state);
    free(verbs->setup_state);
}

static void rdmacm_forget(struct verbs_conn *conn)
{
    const struct rdmacm *cm = conn->verbs->setup_state;

    if (conn->setup_state)
        cm->rdma_destroy_id(conn->setup_state);
    conn->setup_state = NULL;
    conn->has_request = false;
}

static bool start_over(struct verbs_conn *conn)
{
    resolution_end(conn);
    rdmacm_forget(conn);
    if (conn->state != CONN_CLOSED)
        return conn_reset(conn, conn->verbs->port.pkey_index);
    list_remove(&conn->in_queue);
    if (!list_is_empty(&conn->held_transfers))
        conn_want(conn);
    return true;
}

/* The next attempt takes a new id, and needs no pause if this one has taken its time. */
static bool on_path_error(struct verbs_conn *conn, int error)
{
    assert(conn->state == CONN_NEW);
    rdmacm_forget(conn);
    conn->retry_time = min_size(conn->retry_time, conn->resolution.attempt_time + ARP_TIMEOUT);
    return resolution_on_error(conn, error);
}

static bool resolve_address(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;
    const struct rdmacm *cm = verbs->setup_state;
    union socket_address source = socket_address_of(verbs->address.ip, 0);
    union socket_address target = socket_address_of(conn->peer.ip, conn->peer.tcp_port);
    struct rdma_cm_id *id;

    if (cm->rdma_create_id(cm->channel, &id, conn, RDMA_PS_TCP) != 0)
        return diagnose_call(verbs, "create a librdmacm identifier", errno);
    conn->setup_state = id;
    resolution_attempt(conn);
    return cm->rdma_resolve_addr(id, &source.any, &target.any, ADDRESS_TIMEOUT_MS) == 0 ||
           on_path_error(conn, errno);
}

static struct rdma_conn_param parameters_for(const struct verbs_conn *conn,
                                             const struct private_data *data)
{
    return (struct rdma_conn_param){
        .private_data = data,
        .private_data_len = sizeof *data,
        .responder_resources = RDMA_MAX_RESP_RES,
        .initiator_depth = RDMA_MAX_INIT_DEPTH,
        .retry_count = RETRY_MAX,
        .rnr_retry_count = RETRY_MAX,
        .srq = conn->verbs->srq != NULL,
        .qp_num = conn->qp->qp_num,
    };
}

/* False if the request has died in the meantime. */
static bool ask_for_route(const struct verbs_conn *conn, struct route_to_peer *route,
                          uint16_t *pkey_index)
{
    const struct port *port = &conn->verbs->port;
    const struct rdmacm *cm = conn->verbs->setup_state;
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT};
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR}, sending = {.qp_state = IBV_QPS_RTS};
    int mask;

    if (cm->rdma_init_qp_attr(conn->setup_state, &init, &mask) != 0 ||
        cm->rdma_init_qp_attr(conn->setup_state, &receiving, &mask) != 0 ||
        cm->rdma_init_qp_attr(conn->setup_state, &sending, &mask) != 0)
        return false;
    *pkey_index = init.pkey_index;
    *route = (struct route_to_peer){receiving.ah_attr, receiving.path_mtu, sending.sq_psn,
                                    receiving.rq_psn};
    if (route->path.is_global)
        route->path.grh.traffic_class = port->traffic_class;
    if (port->service_level)
        route->path.sl = port->service_level;
    return true;
}

static bool accept_request(struct verbs_conn *conn)
{
    const struct rdmacm *cm = conn->verbs->setup_state;
    struct private_data reply = {conn_request_for(conn, conn->peer.job_key), 0};
    struct rdma_conn_param parameters = parameters_for(conn, &reply);

    return cm->rdma_accept(conn->setup_state, &parameters) == 0 || start_over(conn);
}

static bool confirm_reply(struct verbs_conn *conn)
{
    const struct rdmacm *cm = conn->verbs->setup_state;

    if (cm->rdma_establish(conn->setup_state) != 0)
        return start_over(conn);
    conn_confirm(conn);
    return true;
}

static bool is_reply(const struct conn_request *request)
{
    return request->state == CONN_RECEIVING;
}

/*
 * Takes only the path from librdmacm: its receiver-not-ready timer, for one, is 655 ms.
 *
 * If the queue pair finds no path, the id stays for the next attempt. Starting over would undo the
 * peer's half, and two ranks with slow paths could do that to each other for ever.
 */
static bool answer(struct verbs_conn *conn)
{
    struct route_to_peer route;
    uint16_t pkey_index;

    if (!ask_for_route(conn, &route, &pkey_index))
        return start_over(conn);
    if (!conn_reset(conn, pkey_index) || !conn_begin_receiving(conn, &route))
        return false;
    if (conn->state == CONN_NEW)
        return true;
    conn->has_request = false;
    return is_reply(&conn->request) ? confirm_reply(conn) : accept_request(conn);
}

static bool rdmacm_send_request(struct verbs_conn *conn)
{
    if (conn->has_request)
        return answer(conn);
    /* If our confirmation came so late that the peer's kernel had given up, nothing says so. */
    if (conn->state == CONN_CONFIRMED && conn->attempts >= CONFIRMED_ATTEMPTS_MAX)
        closing_begin(conn);
    return conn->setup_state || !conn->knows_address || resolve_address(conn);
}

/* One that is closing is rejected too, and sent again. A peer's request replaces its last. */
static bool our_request_wins(const struct verbs_conn *conn)
{
    if (conn->state == CONN_CLOSED)
        return false;
    if (conn->has_request)
        return is_reply(&conn->request);
    return conn->state >= CONN_CONFIRMED || !conn_is_connecting(conn) ||
           (conn->state == CONN_NEW && conn->setup_state && conn->verbs->rank < conn->base.rank);
}

static bool on_request(struct verbs *verbs, const struct cm_event *event)
{
    const struct rdmacm *cm = verbs->setup_state;
    bool is_ours = conn_request_is_for_us(verbs, &event->data.request);
    struct verbs_conn *conn = is_ours ? conn_to_rank(verbs, event->data.request.rank) : NULL;

    if (!conn || our_request_wins(conn)) {
        cm->rdma_reject(event->id, NULL, 0);
        cm->rdma_destroy_id(event->id);
        return conn || !is_ours;
    }
    if (conn->state == CONN_RECEIVING && !start_over(conn))
        return false;
    rdmacm_forget(conn);
    conn->setup_state = event->id;
    event->id->context = conn;
    conn->request = event->data.request;
    conn->peer.job_key = event->data.sender_job_key;
    return conn_cache_on_request(conn);
}

static bool on_route(struct verbs_conn *conn)
{
    const struct rdmacm *cm = conn->verbs->setup_state;
    struct private_data data = {conn_request_for(conn, conn->peer.job_key),
                                conn->verbs->address.job_key};
    struct rdma_conn_param parameters = parameters_for(conn, &data);

    return cm->rdma_connect(conn->setup_state, &parameters) == 0 ||
           diagnose_call(conn->verbs, "connect through librdmacm", errno);
}

static bool on_response(struct verbs_conn *conn, const struct conn_request *reply)
{
    if (!conn_request_is_for_us(conn->verbs, reply))
        return start_over(conn);
    conn->request = *reply;
    conn->has_request = true;
    return answer(conn);
}

static bool on_conn_event(struct verbs_conn *conn, const struct cm_event *event)
{
    struct verbs *verbs = conn->verbs;
    const struct rdmacm *cm = verbs->setup_state;

    verbs->base.err_rank = conn->base.rank;
    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return cm->rdma_resolve_route(event->id, ROUTE_TIMEOUT_MS) == 0 ||
               on_path_error(conn, errno);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        resolution_end(conn);
        return on_route(conn);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        return on_response(conn, &event->data.request);
    case RDMA_CM_EVENT_ESTABLISHED:
        conn_established(conn, true);
        return true;
    case RDMA_CM_EVENT_REJECTED:
        if (event->status == REJECTED_NO_LISTENER)
            return errmsg_set(&verbs->base.err, "nobody listens there. Most likely it has died");
        return start_over(conn);
    case RDMA_CM_EVENT_DISCONNECTED:
        return start_over(conn);
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
        /* A busy peer may yet act on our accept, and will then close the connection. */
        return conn->state == CONN_RECEIVING || start_over(conn);
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
        return on_path_error(conn, abs(event->status));
    default:
        return true;
    }
}

static bool take_event(const struct rdmacm *cm, struct cm_event *copy)
{
    struct rdma_cm_event *event;

    if (cm->rdma_get_cm_event(cm->channel, &event) != 0)
        return false;
    *copy = (struct cm_event){.type = event->event, .status = event->status, .id = event->id};
    if (event->param.conn.private_data && event->param.conn.private_data_len >= sizeof copy->data)
        memcpy(&copy->data, event->param.conn.private_data, sizeof copy->data);
    cm->rdma_ack_cm_event(event);
    return true;
}

/* Once a connection is up, its completions tell us all that we need to know. */
static bool rdmacm_tick(struct verbs *verbs)
{
    struct cm_event event;
    bool healthy = true;

    while (healthy && take_event(verbs->setup_state, &event)) {
        struct verbs_conn *conn = event.id->context;

        if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
            healthy = on_request(verbs, &event);
        else if (conn && (conn->state == CONN_CLOSED || conn_is_connecting(conn)))
            healthy = on_conn_event(conn, &event);
        else if (conn &&
                 (event.type == RDMA_CM_EVENT_DISCONNECTED || event.type == RDMA_CM_EVENT_REJECTED))
            closing_on_peer_gone(conn);
    }
    return healthy;
}

const struct setup setup_by_rdmacm = {
    .open = rdmacm_open,
    .close = rdmacm_close_setup,
    .send_request = rdmacm_send_request,
    .forget = rdmacm_forget,
    .tick = rdmacm_tick,
};
