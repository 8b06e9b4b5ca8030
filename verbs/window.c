#include "window.h"

#include "base/clock.h"
#include "queues.h"
#include "sending.h"

/* Many iterations of a solver. */
#define REBALANCE_INTERVAL (100 * MILLISECOND)

static bool has_full_window(const struct verbs_conn *conn)
{
    return conn->granted_credits == conn->verbs->sizing.credits;
}

/* The further credits go to the peer like any that are returned. */
static bool widen(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;

    if (verbs->full_credit_count == verbs->sizing.full_credit_conns && !queues_extend(verbs)) {
        verbs->lacks_windows = true;
        return false;
    }
    verbs->full_credit_count++;
    conn->credits_to_return += verbs->sizing.credits - conn->granted_credits;
    conn->granted_credits = verbs->sizing.credits;
    conn_schedule_flush(conn);
    return true;
}

void window_promote(struct conn *base)
{
    struct verbs_conn *conn = conn_of(base);

    conn->is_neighbour = true;
    if (!has_full_window(conn))
        widen(conn);
}

static void recall(struct verbs_conn *conn)
{
    conn->is_recalling = true;
    conn->control |= (conn->granted_credits - CREDITS_MIN) << CONTROL_RECALL_SHIFT;
    conn_schedule_flush(conn);
}

/* The yield comes after all that the peer has sent on the recalled credits, so the slots are free.
 */
void window_on_control(struct verbs_conn *conn, uint32_t control)
{
    if (control & CONTROL_YIELD && conn->is_recalling) {
        conn->is_recalling = false;
        conn->heard &= (uint8_t)~HEARD_SINCE_REBALANCE; /* or it would get the window back */
        conn->granted_credits = CREDITS_MIN;
        conn->verbs->full_credit_count--;
    }
    if (control >> CONTROL_RECALL_SHIFT) {
        conn->recalled_credits = (int32_t)(control >> CONTROL_RECALL_SHIFT);
        conn->control |= CONTROL_YIELD;
    }
}

void windows_rebalance(struct verbs *verbs, uint64_t now)
{
    struct verbs_conn **end = verbs->conns + verbs->conn_count;
    size_t wanted = 0;

    if (!verbs->lacks_windows || now < verbs->next_rebalance)
        return;
    verbs->next_rebalance = now + REBALANCE_INTERVAL;
    for (struct verbs_conn **each = verbs->conns; each < end; each++)
        wanted += (*each)->is_neighbour && (*each)->heard & HEARD_SINCE_REBALANCE &&
                  !has_full_window(*each) && !widen(*each);
    for (struct verbs_conn **each = verbs->conns; each < end; each++) {
        struct verbs_conn *conn = *each;

        if (wanted && conn->is_neighbour && !(conn->heard & HEARD_SINCE_REBALANCE) &&
            has_full_window(conn) && !conn->is_recalling) {
            recall(conn);
            wanted--;
        }
        conn->heard &= (uint8_t)~HEARD_SINCE_REBALANCE;
    }
}
