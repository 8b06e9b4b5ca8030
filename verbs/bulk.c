/*
 * Each side offers its queue pair's number, and again with CONTROL_RECEIVING once it has connected
 * to the other's. So both may begin at the same time, and neither sends before the other is
 * receiving.
 */
#include "bulk.h"

#include "conn.h"
#include "resolution.h"
#include "sending.h"

static void offer(struct verbs_conn *conn)
{
    conn->control &= ~(uint32_t)CONTROL_RECEIVING;
    conn->control |= CONTROL_BULK | (conn->bulk->state == CONN_NEW ? 0U : CONTROL_RECEIVING) |
                     conn->bulk->qp->qp_num;
    conn_schedule_flush(conn);
}

static COLD void create(struct verbs_conn *conn)
{
    conn->has_tried_bulk = true;
    if (conn_acquire_bulk(conn))
        offer(conn);
}

void bulk_want(struct verbs_conn *conn)
{
    if (unlikely(conn->is_neighbour && !conn->has_tried_bulk) && conn->state == CONN_UP)
        create(conn);
}

/* The owner can carry the transfers, so a missing path must neither end nor stall the job. */
static bool has_given_up(const struct verbs_conn *bulk)
{
    return bulk->resolution.errors == RESOLUTION_ATTEMPTS_MIN - 1;
}

static bool take_offer(struct verbs_conn *conn)
{
    struct verbs_conn *bulk = conn->bulk;

    if (bulk->state == CONN_NEW) {
        if (has_given_up(bulk))
            return true;
        if (!conn_begin_receiving(bulk, &conn->route))
            return false;
        if (bulk->state == CONN_NEW)
            return true;
        offer(conn);
    }
    bulk->has_request = false;
    if (bulk->request.state == CONN_RECEIVING)
        bulk->state = CONN_UP;
    return true;
}

bool bulk_on_offer(struct verbs_conn *conn, uint32_t offered)
{
    if (!conn->has_tried_bulk && conn->state == CONN_UP)
        create(conn);
    if (!conn->bulk || !conn->bulk->qp)
        return true;
    conn->bulk->has_request = true;
    conn->bulk->request = (struct conn_request){
        .qp_number = offered & CONTROL_QP_NUMBER,
        .reads_served = conn->partner.reads_served,
        .state = offered & CONTROL_RECEIVING ? CONN_RECEIVING : CONN_NEW,
    };
    return take_offer(conn);
}

bool bulk_resume(struct verbs_conn *conn)
{
    if (!conn->bulk || conn->state != CONN_UP)
        return true;
    bulk_want(conn);
    return !conn->bulk->qp || !conn->bulk->has_request || take_offer(conn);
}
