/*
 * The closer lets its transfers end, shuts the peer's gate, and reads the peer's count until all of
 * that has arrived. It then tells the peer its own totals, and destroys its queue pairs. The peer
 * does the same whenever it gets to it and has polled as many packets. So no packet is lost, none
 * is overtaken by one of the next generation, and no receive slot goes down with a queue pair.
 *
 * Both sides may close at once, and the first that is done ends it for both.
 */
#include "closing.h"

#include "base/clock.h"
#include "conn.h"
#include "sending.h"

/* From the shutting of a gate until its count is final. A store takes less than a microsecond. */
#define SETTLING_TIME (500 * MICROSECOND)
#define READ_INTERVAL_MAX SECOND

void closing_begin(struct verbs_conn *conn)
{
    assert(conn->state == CONN_CONFIRMED || conn->state == CONN_UP);
    conn->state = CONN_CLOSING;
    conn->closing.step = CLOSE_DRAINING;
    conn->closing.start_time = conn->verbs->polled_time;
    conn->verbs->needs_scan = true;
    list_remove(&conn->in_connecting);
}

struct gate_access {
    enum ibv_wr_opcode opcode;
    const void *local;
    size_t remote_offset;
    uint32_t bytes;
};

#define GATE_ACCESS(opcode, local, remote_field)               \
    {                                                          \
        opcode, &(local), offsetof(struct gate, remote_field), \
            sizeof(((struct gate *)NULL)->remote_field)        \
    }

enum { ACCESSES_MAX = 2 };

static bool post_step(struct verbs_conn *conn, enum close_step step,
                      const struct gate_access accesses[], size_t count)
{
    struct ibv_send_wr requests[ACCESSES_MAX];
    struct ibv_sge sges[ACCESSES_MAX];

    for (size_t i = 0; i < count; i++) {
        sges[i] = (struct ibv_sge){(uintptr_t)accesses[i].local, accesses[i].bytes,
                                   conn->verbs->gates_mr->lkey};
        requests[i] = (struct ibv_send_wr){
            .sg_list = &sges[i],
            .num_sge = 1,
            .opcode = accesses[i].opcode,
            .wr.rdma = {conn->partner.gate_address + accesses[i].remote_offset,
                        conn->partner.gate_key},
        };
        chain_append(conn, &requests[i]);
    }
    conn->closing.step = step;
    conn->closing.serial = conn->posted;
    conn->needs_completion = true;
    sending_post(conn);
    return !conn->has_failed;
}

/* A WRITE may be acknowledged before it is in memory, but not after a later READ has ended. */
static bool shut_gate(struct verbs_conn *conn)
{
    const struct gate_access accesses[] = {
        GATE_ACCESS(IBV_WR_RDMA_WRITE, conn->gate->is_in_use, is_shut),
        GATE_ACCESS(IBV_WR_RDMA_READ, conn->gate->peer_sent, sent)};

    return post_step(conn, CLOSE_SHUTTING, accesses, COUNT_OF(accesses));
}

static bool read_count(struct verbs_conn *conn)
{
    const struct gate_access access = GATE_ACCESS(IBV_WR_RDMA_READ, conn->gate->peer_sent, sent);

    return post_step(conn, CLOSE_READING, &access, 1);
}

static bool write_totals(struct verbs_conn *conn)
{
    struct gate *gate = conn->gate;
    const struct gate_access accesses[] = {
        GATE_ACCESS(IBV_WR_RDMA_WRITE, gate->totals, peer_totals),
        GATE_ACCESS(IBV_WR_RDMA_WRITE, gate->is_in_use, is_closed)};

    gate->is_shut = true; /* not even credits may follow */
    gate->totals = (struct gate_totals){gate->sent, conn->received};
    return post_step(conn, CLOSE_TELLING, accesses, COUNT_OF(accesses));
}

/* Longer each time, for a peer that has gone off to compute in the middle of a transfer. */
static void wait_to_read(struct verbs_conn *conn)
{
    uint64_t spent = conn->verbs->polled_time - conn->closing.start_time;

    conn->closing.step = CLOSE_WAITING;
    conn->closing.read_time = clock_now() + SETTLING_TIME + min_size(spent / 8, READ_INTERVAL_MAX);
}

static bool take_step(struct verbs_conn *conn)
{
    if (conn->closing.step != CLOSE_DRAINING && conn->closing.step != CLOSE_WAITING &&
        serial_before(conn->retired, conn->closing.serial))
        return true;
    if (conn->closing.step == CLOSE_TELLING) {
        conn_release(conn);
        return true;
    }
    if (conn->posted - conn->retired + ACCESSES_MAX > conn->verbs->caps.depth)
        return true;
    if (conn->closing.step == CLOSE_DRAINING)
        return conn_has_transfers(conn) || shut_gate(conn);
    if (conn->closing.step == CLOSE_WAITING)
        return clock_now() < conn->closing.read_time || read_count(conn);
    if (conn->closing.step == CLOSE_READING && conn->gate->peer_sent == conn->received)
        return write_totals(conn);
    wait_to_read(conn);
    return true;
}

static bool follow_peer(struct verbs_conn *conn)
{
    const struct gate *gate = conn->gate;

    if (gate->peer_totals.received != gate->sent) {
        conn->verbs->base.err_rank = conn->base.rank;
        return errmsg_set(&conn->verbs->base.err,
                          "the peer has closed it with packets on their way. Most likely a "
                          "program has overwritten QMP's memory");
    }
    if (gate->peer_totals.sent == conn->received)
        conn_release(conn);
    else
        conn->verbs->needs_scan = true;
    return true;
}

bool closing_advance(struct verbs_conn *conn)
{
    if (gate_is_closed(conn->gate))
        return follow_peer(conn);
    if (conn->state != CONN_CLOSING)
        return true;
    conn->verbs->needs_scan = true;
    if (!conn->closing.is_peer_gone)
        return take_step(conn);
    conn_release(conn);
    return true;
}

/* Until the connection has been up, the peer was free to give up its side. */
bool closing_on_peer_gone(struct verbs_conn *conn)
{
    conn->verbs->needs_scan = true;
    if (gate_is_closed(conn->gate))
        return true;
    if (conn->state == CONN_CLOSING && (conn->closing.step == CLOSE_TELLING || !conn->has_been_up))
        conn->closing.is_peer_gone = true;
    return conn->closing.is_peer_gone;
}
