#include "conn.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/heap.h"
#include "diagnosis.h"
#include "health.h"
#include "queues.h"
#include "region.h"
#include "resolution.h"
#include "sending.h"
#include "sys/random.h"
#include "transfer.h"
#include "window.h"

#include <errno.h>

#define FIRST_RETRY (10 * MILLISECOND)

/* The longest interval grows with the job, so that all ranks together do not flood a busy one. */
#define RETRY_TIME_PER_RANK (10 * MILLISECOND)
#define RETRY_CAP_MIN (500 * MILLISECOND)
#define RETRY_CAP_MAX (8 * SECOND)
enum { RETRY_DOUBLINGS_MAX = 10 };

/* An empty receive queue only means that the peer is busy: try again in 0.64 ms, for ever. */
enum { RNR_TIMER = 12, RNR_RETRY_FOR_EVER = 7 };

static int try_to_modify(struct verbs_conn *conn, struct ibv_qp_attr attributes, int mask)
{
    conn->verbs->base.err_rank = conn->base.rank;
    return conn->verbs->api.ibv_modify_qp(conn->qp, &attributes, IBV_QP_STATE | mask);
}

static bool modify(struct verbs_conn *conn, struct ibv_qp_attr attributes, int mask,
                   const char *attempt)
{
    int error = try_to_modify(conn, attributes, mask);

    return !error || diagnose_call(conn->verbs, attempt, error);
}

/* Returns whether it will drain. In the error state, each of its own receives would complete. */
static bool stop(struct verbs_conn *conn)
{
    enum ibv_qp_state state = conn->verbs->srq ? IBV_QPS_ERR : IBV_QPS_RESET;

    return try_to_modify(conn, (struct ibv_qp_attr){.qp_state = state}, 0) == 0 &&
           state == IBV_QPS_ERR;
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
                  "initialise a queue pair") &&
           own_receives_post(conn, conn->granted_credits + UNCREDITED_SLOTS);
}

bool conn_reset(struct verbs_conn *conn, uint16_t pkey_index)
{
    assert(conn->state < CONN_UP);
    if (!modify(conn, (struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, 0, "reset a queue pair"))
        return false;
    own_receives_reclaim(conn);
    *conn->gate = (struct gate){.is_in_use = true};
    return initialise(conn, pkey_index);
}

static struct verbs_conn *create(struct verbs *verbs, int rank)
{
    struct verbs_conn **conns =
        heap_make_room(verbs->conns, verbs->conn_count, sizeof(struct verbs_conn *));
    struct verbs_conn *conn = conns ? heap_allocate(1, sizeof *conn) : NULL;

    if (conns)
        verbs->conns = conns;
    if (!conn) {
        verbs->base.err_rank = rank;
        errmsg_set(&verbs->base.err, "out of memory");
        return NULL;
    }
    conn->base = (struct conn){&verbs->base, rank};
    conn->verbs = verbs;
    conn->owner = conn->carrier = conn;
    conn->granted_credits = verbs->sizing.initial_credits;
    conn->work_id = work_id(WORK_SEND, verbs->conn_count, 0);
    conn->posted = conn->signaled = conn->retired = FIRST_SERIAL;
    conn->generation = conn->request.generation = FIRST_SERIAL;
    sending_prepare(conn);
    list_init(&conn->pending_puts);
    list_init(&conn->pending_gets);
    list_init(&conn->posted_transfers);
    list_init(&conn->held_transfers);
    list_init(&conn->in_flush_list);
    list_init(&conn->in_connecting);
    list_init(&conn->in_queue);
    return verbs->conns[verbs->conn_count++] = conn;
}

struct verbs_conn *conn_to_rank(struct verbs *verbs, int rank)
{
    struct hash_node *node = hash_find(&verbs->by_rank, (uint64_t)rank);

    if (node)
        return container_of(node, struct verbs_conn, by_rank);
    struct verbs_conn *conn = create(verbs, rank);

    if (conn)
        hash_insert(&verbs->by_rank, &conn->by_rank, (uint64_t)rank);
    return conn;
}

static void destroy_qp(struct verbs_conn *conn)
{
    hash_remove(&conn->verbs->by_qp_number, &conn->by_qp_number);
    conn->verbs->api.ibv_destroy_qp(conn->qp);
    own_receives_reclaim(conn);
    conn->qp = NULL;
    conn->state = CONN_CLOSED;
}

static bool create_qp(struct verbs_conn *conn, uint16_t pkey_index)
{
    struct verbs *verbs = conn->verbs;
    struct qp_caps caps = verbs->caps;

    if (!(conn->qp = queues_create_qp(verbs, &caps))) {
        int error = errno;

        verbs->base.err_rank = conn->base.rank;
        diagnose_call(verbs, "create a queue pair", error);
        errno = error;
        return false;
    }
    hash_insert(&verbs->by_qp_number, &conn->by_qp_number, conn->qp->qp_num);
    resolution_end(conn);
    if (initialise(conn, pkey_index))
        return true;
    destroy_qp(conn);
    errno = EINVAL;
    return false;
}

bool conn_acquire(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;

    assert(conn->state == CONN_CLOSED && verbs->open_count < verbs->sizing.conns);
    if (!create_qp(conn, verbs->port.pkey_index))
        return false;
    for (conn->gate = verbs->gates; conn->gate->is_in_use;)
        conn->gate++;
    *conn->gate = (struct gate){.is_in_use = true};
    conn->generation++;
    conn->received = conn->empty_packets = 0;
    conn->has_answered = conn->has_been_up = false;
    conn->has_tried_bulk = conn->closing.is_peer_gone = false;
    if (conn->is_neighbour)
        window_promote(&conn->base);
    list_append(&verbs->open, &conn->in_open);
    list_append(&verbs->connecting, &conn->in_connecting);
    verbs->open_count++;
    counter_add(COUNTER_CONNECTIONS, 1);
    return true;
}

bool conn_acquire_bulk(struct verbs_conn *owner)
{
    struct verbs *verbs = owner->verbs;

    if (verbs->bulk_count == verbs->sizing.bulk_conns_max ||
        (!owner->bulk && !(owner->bulk = create(verbs, owner->base.rank))))
        return false;
    owner->bulk->owner = owner;
    owner->bulk->has_request = false;
    if (!lock_charge_for_bulk(verbs))
        return false;
    if (create_qp(owner->bulk, owner->pkey_index)) {
        verbs->bulk_count++;
        return true;
    }
    lock_refund_for_bulk(verbs);
    return false;
}

/* It holds no receive, so there is no need to wait until it has drained. */
static void release_qp(struct verbs_conn *conn)
{
    assert(!conn->first);
    stop(conn);
    destroy_qp(conn);
    conn->signaled = conn->posted;
    sending_retire(conn, conn->posted);
    conn->backlog = 0;
}

void conn_release(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;

    transfers_withdraw(conn);
    if (conn->bulk && conn->bulk->qp) {
        release_qp(conn->bulk);
        lock_refund_for_bulk(verbs);
        verbs->bulk_count--;
    }
    release_qp(conn);
    verbs->setup->forget(conn);
    window_close(conn);
    conn->carrier = conn;
    conn->control = 0;
    conn->gate->is_in_use = false;
    conn->gate = NULL;
    list_remove(&conn->in_open);
    list_remove(&conn->in_connecting);
    verbs->open_count--;
    counter_add(COUNTER_DISCONNECTIONS, 1);
    if (conn->has_request)
        list_append(&verbs->requested, &conn->in_queue);
    else if (!list_is_empty(&conn->held_transfers))
        conn_want(conn);
}

bool conn_begin_receiving(struct verbs_conn *conn, const struct route_to_peer *route)
{
    const struct conn_request *request = &conn->request;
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
    resolution_attempt(conn);
    int error = try_to_modify(conn, receiving,
                              IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

    if (error)
        return resolution_on_error(conn, error);
    resolution_end(conn);
    if (!modify(conn, sending,
                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                    IBV_QP_MAX_QP_RD_ATOMIC,
                "make a queue pair ready to send"))
        return false;
    conn->state = CONN_RECEIVING;
    conn->has_answered = true;
    conn->credits = request->credits;
    conn->route = *route;
    conn->partner = *request;
    conn->attempts = 0;
    conn->read_lead_max = (sending.max_rd_atomic + 1U) / 2;
    return true;
}

void conn_confirm(struct verbs_conn *conn)
{
    assert(conn->state == CONN_RECEIVING);
    conn->state = CONN_CONFIRMED;
    conn->attempts = 0;
}

void conn_established(struct verbs_conn *conn, bool notify_peer)
{
    conn->state = CONN_UP;
    conn->has_been_up = true;
    conn->unanswered_time = conn->attempts = 0;
    conn->control |= notify_peer ? CONTROL_RECEIVING : 0;
    list_remove(&conn->in_connecting);
    transfers_resume(conn);
    conn_schedule_flush(conn);
}

/* From half of the interval to one and a half, so that ranks which began together drift apart. */
uint64_t retry_delay(unsigned attempt, int job_size, uint64_t random)
{
    uint64_t cap = min_size((uint64_t)job_size * RETRY_TIME_PER_RANK, RETRY_CAP_MAX);
    uint64_t interval = min_size(FIRST_RETRY << min_size(attempt, RETRY_DOUBLINGS_MAX),
                                 max_size(cap, RETRY_CAP_MIN));

    return interval / 2 + random % interval;
}

bool conn_send_request(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;

    verbs->base.err_rank = conn->base.rank;
    if (!verbs->setup->send_request(conn))
        return false;
    uint64_t now = clock_now();

    conn->retry_time = now + retry_delay(conn->attempts++, verbs->size, random_number());
    /* So that a lost path is named on time, and before init gives up with less to say. */
    if (now < conn->resolution.deadline)
        conn->retry_time = min_size(conn->retry_time, conn->resolution.deadline);
    return true;
}

bool conns_retry(struct verbs *verbs, uint64_t time_passed)
{
    list_for_each_safe(node, &verbs->connecting) {
        struct verbs_conn *conn = container_of(node, struct verbs_conn, in_connecting);

        conn->unanswered_time += time_passed;
        if (conn->knows_address &&
            conn->unanswered_time >= (uint64_t)verbs->settings->connect_timeout * SECOND)
            diagnose_silence(conn);
        if (verbs->tick_time >= conn->retry_time && conn_is_connecting(conn) &&
            !conn_send_request(conn))
            return false;
    }
    return true;
}

/* A queue pair on a shared receive queue holds receives until it has drained in the error state. */
void conns_destroy(struct verbs *verbs)
{
    uint32_t draining = 0;

    for (uint32_t i = 0; i < verbs->conn_count; i++)
        draining += verbs->conns[i]->qp && stop(verbs->conns[i]);
    health_await_drained(verbs, draining);
    for (uint32_t i = 0; i < verbs->conn_count; i++) {
        verbs->setup->forget(verbs->conns[i]);
        if (verbs->conns[i]->qp)
            verbs->api.ibv_destroy_qp(verbs->conns[i]->qp);
        free(verbs->conns[i]);
    }
    free(verbs->conns);
    hash_reset(&verbs->by_qp_number);
    hash_reset(&verbs->by_rank);
    verbs->conns = NULL;
    verbs->conn_count = 0;
}
