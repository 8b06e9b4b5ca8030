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

    if (verbs->window_count == verbs->sizing.windows && !queues_add_window(verbs)) {
        /* Without a shared queue, a receive cannot be taken from one peer for another. */
        verbs->lacks_windows |= conn->is_neighbour && verbs->srq;
        return false;
    }
    conn->has_failed |= !own_receives_post(conn, verbs->sizing.credits - conn->granted_credits);
    verbs->window_count++;
    conn->credits_to_return += verbs->sizing.credits - conn->granted_credits;
    conn->granted_credits = verbs->sizing.credits;
    conn_schedule_flush(conn);
    return true;
}

static void return_spare_window(struct verbs_conn *conn)
{
    conn->verbs->sizing.spare_windows += conn->has_spare_window;
    conn->has_spare_window = false;
}

void window_on_stream(struct verbs_conn *conn)
{
    struct queue_sizes *sizing = &conn->verbs->sizing;

    if (has_full_window(conn) || conn->is_neighbour || !sizing->spare_windows)
        return;
    conn->has_spare_window = widen(conn);
    sizing->spare_windows -= conn->has_spare_window;
}

void window_promote(struct conn *base)
{
    struct verbs_conn *conn = conn_of(base);

    conn->is_neighbour = true;
    return_spare_window(conn);
    if (conn->state != CONN_CLOSED && !has_full_window(conn))
        widen(conn);
}

static void narrow(struct verbs_conn *conn)
{
    conn->verbs->window_count -= conn->granted_credits > conn->verbs->sizing.initial_credits;
    conn->granted_credits = conn->verbs->sizing.initial_credits;
    conn->is_recalling = false;
    return_spare_window(conn);
}

void window_close(struct verbs_conn *conn)
{
    narrow(conn);
    conn->credits = conn->recalled_credits = 0;
    conn->credits_to_return = 0;
}

static void recall(struct verbs_conn *conn)
{
    uint32_t credits = conn->granted_credits - conn->verbs->sizing.initial_credits;

    conn->is_recalling = true;
    conn->control |= credits << CONTROL_RECALL_SHIFT;
    conn_schedule_flush(conn);
}

/* The yield comes after all that the peer has sent on the recalled credits, so the slots are free.
 */
void window_on_control(struct verbs_conn *conn, uint32_t control)
{
    if (control & CONTROL_YIELD && conn->is_recalling) {
        conn->heard &= (uint8_t)~HEARD_SINCE_REBALANCE; /* or it would get the window back */
        narrow(conn);
    }
    if (control >> CONTROL_RECALL_SHIFT) {
        conn->recalled_credits = (int32_t)(control >> CONTROL_RECALL_SHIFT);
        conn->control |= CONTROL_YIELD;
    }
}

void windows_rebalance(struct verbs *verbs, uint64_t now)
{
    size_t wanted = 0;

    if (!verbs->lacks_windows || now < verbs->next_rebalance)
        return;
    verbs->next_rebalance = now + REBALANCE_INTERVAL;
    list_for_each(node, &verbs->open) {
        struct verbs_conn *conn = container_of(node, struct verbs_conn, in_open);

        wanted += conn->is_neighbour && conn->heard & HEARD_SINCE_REBALANCE &&
                  !has_full_window(conn) && !widen(conn);
    }
    list_for_each(node, &verbs->open) {
        struct verbs_conn *conn = container_of(node, struct verbs_conn, in_open);

        if (wanted && !(conn->heard & HEARD_SINCE_REBALANCE) && has_full_window(conn) &&
            !conn->is_recalling) {
            recall(conn);
            wanted--;
        }
        conn->heard &= (uint8_t)~HEARD_SINCE_REBALANCE;
    }
}
