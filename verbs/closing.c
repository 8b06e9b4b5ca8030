/*
 * The closer lets its transfers end, shuts the peer's gate, and reads the peer's counts until its
 * transfers have ended too and all that it has sent has arrived. It then tells the peer its own
 * totals, and destroys its queue pairs. The peer does the same whenever it gets to it and has
 * polled as many packets. So no packet is lost, none is overtaken by one of the next generation,
 * and no receive slot goes down with a queue pair.
 *
 * A transfer may need the peer's processor: for a credit, or to poll the end of its get. If that
 * takes too long, the closer locks the gates, and those transfers begin again in the next
 * generation.
 *
 * Both sides may close at once, and the first that is done ends it for both.
 */
#include "closing.h"

#include "base/clock.h"
#include "conn.h"
#include "sending.h"

/* From the shutting of a gate until its count is final. A store takes less than a microsecond. */
#define SETTLING_TIME (500 * MICROSECOND)
#define READ_INTERVAL_MAX (100 * MILLISECOND)

/* It doubles each time, so that even the longest transfer ends. */
#define FIRST_PATIENCE SECOND

void closing_begin(struct verbs_conn *conn)
{
    assert(conn->state == CONN_CONFIRMED || conn->state == CONN_UP);
    conn->state = CONN_CLOSING;
    conn->closing.step = CLOSE_DRAINING;
    conn->closing.start_time = conn->verbs->polled_time;
    conn->closing.interruptions = conn->closing.is_interrupting * (conn->closing.interruptions + 1);
    conn->closing.is_interrupting = conn->closing.is_count_final = false;
    conn->retry_time = conn->attempts = 0;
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
static bool set_flag(struct verbs_conn *conn, struct gate_access flag)
{
    const struct gate_access accesses[] = {
        flag, GATE_ACCESS(IBV_WR_RDMA_READ, conn->gate->peer_counts, counts)};

    return post_step(conn, CLOSE_SHUTTING, accesses, COUNT_OF(accesses));
}

static bool shut_gate(struct verbs_conn *conn)
{
    return set_flag(
        conn, (struct gate_access)GATE_ACCESS(IBV_WR_RDMA_WRITE, conn->gate->is_in_use, is_shut));
}

static bool lock_gate(struct verbs_conn *conn)
{
    conn->closing.is_interrupting = conn->closing.is_count_final = true;
    return set_flag(
        conn, (struct gate_access)GATE_ACCESS(IBV_WR_RDMA_WRITE, conn->gate->is_in_use, is_locked));
}

static bool read_counts(struct verbs_conn *conn)
{
    const struct gate_access access =
        GATE_ACCESS(IBV_WR_RDMA_READ, conn->gate->peer_counts, counts);

    return post_step(conn, CLOSE_READING, &access, 1);
}

static bool write_totals(struct verbs_conn *conn)
{
    struct gate *gate = conn->gate;
    const struct gate_access accesses[] = {
        GATE_ACCESS(IBV_WR_RDMA_WRITE, gate->totals, peer_totals),
        GATE_ACCESS(IBV_WR_RDMA_WRITE, gate->is_in_use, is_closed)};

    gate->is_shut = true; /* not even credits may follow */
    gate->totals = (struct gate_totals){gate->counts.sent, conn->received};
    return post_step(conn, CLOSE_TELLING, accesses, COUNT_OF(accesses));
}

static uint64_t time_spent(const struct verbs_conn *conn)
{
    return conn->verbs->polled_time - conn->closing.start_time;
}

static bool is_overdue(const struct verbs_conn *conn)
{
    return time_spent(conn) >> conn->closing.interruptions >= FIRST_PATIENCE;
}

/* Longer each time, for a peer that has gone off to compute in the middle of a transfer. */
static bool wait_to_read(struct verbs_conn *conn)
{
    conn->closing.step = CLOSE_WAITING;
    conn->closing.read_time =
        clock_now() + SETTLING_TIME + min_size(time_spent(conn) / 8, READ_INTERVAL_MAX);
    return true;
}

/* Only a put can be held up by the peer. Whatever has been posted in full ends without it. */
static bool has_drained(struct verbs_conn *conn)
{
    if (!conn_has_transfers(conn))
        return true;
    if (!is_overdue(conn) || !list_is_empty(&conn->pending_gets) ||
        !list_is_empty(&conn->posted_transfers) || !list_is_empty(&conn->carrier->posted_transfers))
        return false;
    conn->gate->is_locked = conn->closing.is_interrupting = true;
    return true;
}

/* An adapter may read the two counts in any order, so `sent` is taken from a later READ. */
static bool on_counts(struct verbs_conn *conn)
{
    const struct gate_counts *counts = &conn->gate->peer_counts;

    if (conn->closing.is_count_final)
        return counts->sent == conn->received ? write_totals(conn) : wait_to_read(conn);
    if (counts->transfers)
        return is_overdue(conn) ? lock_gate(conn) : wait_to_read(conn);
    conn->closing.is_count_final = true;
    return read_counts(conn);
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
        return !has_drained(conn) || shut_gate(conn);
    if (conn->closing.step == CLOSE_WAITING)
        return clock_now() < conn->closing.read_time || read_counts(conn);
    return conn->closing.step == CLOSE_READING ? on_counts(conn) : wait_to_read(conn);
}

/* If the peer has given up its side, only set-up can say so before the adapter's last retry. */
static bool ask_whether_gone(struct verbs_conn *conn)
{
    return conn->has_been_up || conn->verbs->tick_time < conn->retry_time ||
           conn_send_request(conn);
}

static bool follow_peer(struct verbs_conn *conn)
{
    const struct gate *gate = conn->gate;

    if (gate->peer_totals.received != gate->counts.sent) {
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
        return ask_whether_gone(conn) && take_step(conn);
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
