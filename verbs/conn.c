#include "conn.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/heap.h"
#include "diagnosis.h"
#include "health.h"
#include "queues.h"
#include "sending.h"

#include <errno.h>
#include <string.h>

#define FIRST_RETRY (10 * MILLISECOND)
#define RETRY_INTERVAL_MAX (500 * MILLISECOND)

/* An empty receive queue only means that the peer is busy: try again in 0.64 ms, for ever. */
enum { RNR_TIMER = 12, RNR_RETRY_FOR_EVER = 7 };

static bool modify(struct verbs_conn *conn, struct ibv_qp_attr attributes, int mask,
                   const char *attempt)
{
    int error = conn->verbs->api.ibv_modify_qp(conn->qp, &attributes, IBV_QP_STATE | mask);

    conn->verbs->base.err_rank = conn->base.rank;
    return !error || diagnose_call(conn->verbs, attempt, error);
}

static bool initialise(struct verbs_conn *conn, uint16_t pkey_index)
{
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .pkey_index = pkey_index,
        .port_num = conn->verbs->port.number,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    };

    conn->state = CONN_NEW;
    conn->pkey_index = pkey_index;
    return modify(conn, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                  "initialise a queue pair");
}

bool conn_reset(struct verbs_conn *conn, uint16_t pkey_index)
{
    return modify(conn, (struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, 0, "reset a queue pair") &&
           initialise(conn, pkey_index);
}

static void add_conn(struct verbs *verbs, struct verbs_conn *conn, int rank)
{
    conn->base = (struct conn){&verbs->base, rank};
    conn->verbs = verbs;
    conn->owner = conn->carrier = conn;
    conn->work_id = work_id(WORK_SEND, verbs->conn_count, 0);
    conn->posted = conn->signaled = conn->retired = FIRST_SERIAL;
    sending_prepare(conn);
    list_init(&conn->pending_puts);
    list_init(&conn->pending_gets);
    list_init(&conn->posted_transfers);
    list_init(&conn->in_flush_list);
    verbs->conns[verbs->conn_count++] = conn;
    hash_insert(&verbs->by_qp_number, &conn->by_qp_number, conn->qp->qp_num);
}

static struct verbs_conn *create(struct verbs *verbs, int rank, uint16_t pkey_index)
{
    struct qp_caps caps = verbs->caps;
    struct verbs_conn **conns =
        heap_make_room(verbs->conns, verbs->conn_count, sizeof(struct verbs_conn *));
    struct verbs_conn *conn = conns ? heap_allocate(1, sizeof *conn) : NULL;

    verbs->base.err_rank = rank;
    if (conns)
        verbs->conns = conns;
    if (!conn)
        errmsg_set(&verbs->base.err, "out of memory");
    else if (queues_admit_conn(verbs) && !(conn->qp = queues_create_qp(verbs, &caps)))
        diagnose_call(verbs, "create a queue pair", errno);
    if (!conn || !conn->qp) {
        free(conn);
        return NULL;
    }
    add_conn(verbs, conn, rank);
    return initialise(conn, pkey_index) ? conn : NULL;
}

static void begin_connecting(struct verbs *verbs, struct verbs_conn *conn)
{
    conn->granted_credits = verbs->sizing.initial_credits;
    conn->warning_time = clock_now() + (uint64_t)verbs->settings->connect_timeout * SECOND;
    conn->retry_interval = FIRST_RETRY;
    conn->retry_time = clock_now() + FIRST_RETRY;
    list_append(&verbs->connecting, &conn->in_connecting);
    hash_insert(&verbs->by_rank, &conn->by_rank, (uint64_t)conn->base.rank);
    counter_add(COUNTER_CONNECTIONS, 1);
}

struct verbs_conn *conn_to_rank(struct verbs *verbs, int rank)
{
    struct hash_node *node = hash_find(&verbs->by_rank, (uint64_t)rank);

    if (node)
        return container_of(node, struct verbs_conn, by_rank);
    struct verbs_conn *conn = create(verbs, rank, verbs->port.pkey_index);

    if (conn)
        begin_connecting(verbs, conn);
    return conn;
}

struct verbs_conn *conn_create_bulk(struct verbs_conn *owner)
{
    struct verbs_conn *conn = create(owner->verbs, owner->base.rank, owner->pkey_index);

    if (!conn)
        return NULL;
    conn->owner = owner;
    conn->peer = owner->peer;
    conn->verbs->bulk_count++;
    return conn;
}

bool conn_begin_receiving(struct verbs_conn *conn, const struct conn_request *request,
                          const struct route_to_peer *route)
{
    const struct verbs *verbs = conn->verbs;
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = route->path,
        .path_mtu = route->mtu,
        .dest_qp_num = request->qp_number,
        .rq_psn = route->receive_psn,
        .max_dest_rd_atomic = verbs->port.address.reads_served,
        .min_rnr_timer = RNR_TIMER,
    };
    struct ibv_qp_attr sending = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = route->send_psn,
        .timeout = (uint8_t)verbs->settings->verbs_timeout,
        .retry_cnt = (uint8_t)verbs->settings->verbs_retries,
        .rnr_retry = RNR_RETRY_FOR_EVER,
        .max_rd_atomic = (uint8_t)min_size((size_t)verbs->port.device.max_qp_init_rd_atom,
                                           request->reads_served),
    };

    assert(conn->state == CONN_NEW);
    if (!modify(conn, receiving,
                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                "find a path to the peer") ||
        !modify(conn, sending,
                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                    IBV_QP_MAX_QP_RD_ATOMIC,
                "make a queue pair ready to send"))
        return false;
    conn->state = CONN_RECEIVING;
    conn->credits = request->credits;
    conn->route = *route;
    conn->reads_served = request->reads_served;
    conn->read_lead_max = (sending.max_rd_atomic + 1U) / 2;
    return true;
}

void conn_established(struct verbs_conn *conn, bool notify_peer)
{
    conn->state = CONN_UP;
    conn->control |= notify_peer ? CONTROL_RECEIVING : 0;
    list_remove(&conn->in_connecting);
    conn_schedule_flush(conn);
}

struct conn *conn_open(struct iface *iface, int rank, const void *address)
{
    struct verbs *verbs = verbs_of(iface);
    struct verbs_conn *conn = conn_to_rank(verbs, rank);

    if (!conn)
        return NULL;
    conn->peer = address_unpack(address);
    conn->knows_address = true;
    return conn->state != CONN_NEW || verbs->setup->send_request(conn) ? &conn->base : NULL;
}

bool conns_retry(struct verbs *verbs, uint64_t now)
{
    list_for_each(node, &verbs->connecting) {
        struct verbs_conn *conn = container_of(node, struct verbs_conn, in_connecting);

        if (now < conn->retry_time || !conn->knows_address)
            continue;
        /* Only after several attempts, since it may have been this rank that was away. */
        if (now >= conn->warning_time && conn->retry_interval == RETRY_INTERVAL_MAX)
            diagnose_silence(conn);
        conn->retry_interval = min_size(2 * conn->retry_interval, RETRY_INTERVAL_MAX);
        conn->retry_time = now + conn->retry_interval;
        verbs->base.err_rank = conn->base.rank;
        if (!verbs->setup->send_request(conn))
            return false;
    }
    return true;
}

/* A queue pair on a shared receive queue holds receives until it has drained in the error state. */
void conns_destroy(struct verbs *verbs)
{
    uint32_t draining = 0;

    for (uint32_t i = 0; i < verbs->conn_count; i++)
        draining += modify(verbs->conns[i], (struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, 0,
                           "stop a queue pair");
    health_await_drained(verbs, draining);
    for (uint32_t i = 0; i < verbs->conn_count; i++) {
        verbs->setup->forget(verbs->conns[i]);
        verbs->api.ibv_destroy_qp(verbs->conns[i]->qp);
        free(verbs->conns[i]);
    }
    free(verbs->conns);
    hash_reset(&verbs->by_qp_number);
    hash_reset(&verbs->by_rank);
    verbs->conns = NULL;
    verbs->conn_count = 0;
}
