/*
 * Each side offers its queue pair's number, and again with CONTROL_RECEIVING once it has connected
 * to the other's. So both may begin at the same time, and neither sends before the other is
 * receiving.
 */
#include "bulk.h"

#include "conn.h"
#include "queues.h"
#include "sending.h"

static void offer(struct verbs_conn *conn)
{
    conn->control &= ~(uint32_t)CONTROL_RECEIVING;
    conn->control |= CONTROL_BULK | (conn->bulk->state == CONN_NEW ? 0 : CONTROL_RECEIVING) |
                     conn->bulk->qp->qp_num;
    conn_schedule_flush(conn);
}

static COLD void create(struct verbs_conn *conn)
{
    conn->has_tried_bulk = true;
    if (queues_admit_bulk(conn->verbs) && (conn->bulk = conn_create_bulk(conn)))
        offer(conn);
}

void bulk_want(struct verbs_conn *conn)
{
    if (unlikely(conn->is_neighbour && !conn->has_tried_bulk) && conn->state == CONN_UP)
        create(conn);
}

bool bulk_on_offer(struct verbs_conn *conn, uint32_t offered)
{
    if (!conn->has_tried_bulk)
        create(conn);
    if (!conn->bulk)
        return true;
    if (conn->bulk->state == CONN_NEW) {
        struct conn_request request = {.qp_number = offered & CONTROL_QP_NUMBER,
                                       .reads_served = conn->reads_served};

        if (!conn_begin_receiving(conn->bulk, &request, &conn->route))
            return false;
        offer(conn);
    }
    if (offered & CONTROL_RECEIVING)
        conn->bulk->state = CONN_UP;
    return true;
}
