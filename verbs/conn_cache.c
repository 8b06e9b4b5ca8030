/*
 * No rank waits for room for ever, whatever its peers do. A connection that is not confirmed can be
 * dropped once the resolution of its path has ended, and any other closed without the peer. The
 * kept connections, which are never chosen, and this rank's own unanswered requests always leave
 * room for the requests of others.
 */
#include "conn_cache.h"

#include "base/clock.h"
#include "base/log.h"
#include "bulk.h"
#include "closing.h"
#include "conn.h"
#include "queues.h"
#include "resolution.h"
#include "sending.h"

#include <errno.h>

#define SCAN_INTERVAL (100 * MILLISECOND)

/* After this time, a connection in use yields to one that waits, and a slow close to a further. */
#define STARVATION_TIME (100 * MILLISECOND)

/* How long a connection is spared after its last use, and before its first. */
#define PAUSE_MAX (2 * MILLISECOND)
#define FIRST_GRACE (20 * MILLISECOND)
enum { UNANSWERED_DOUBLINGS_MAX = 6 };

/* Of traffic on other connections, after which one is closed although nothing waits. */
#define IDLE_TIME (5 * SECOND)

static struct verbs_conn *open_conn_at(struct list *node)
{
    return container_of(node, struct verbs_conn, in_open);
}

static bool is_kept(const struct verbs_conn *conn)
{
    return conn_is_among_first(conn) || conn->use.is_kept_for_peer;
}

/* Or the peer could be left without any connection, and die unnoticed. */
static void keep_if_asked(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;

    if (conn->partner.is_kept && !is_kept(conn) &&
        verbs->kept_for_peers < verbs->sizing.conns_max / 4) {
        conn->use.is_kept_for_peer = true;
        verbs->kept_for_peers++;
    }
}

static size_t own_requests_allowed(const struct verbs *verbs)
{
    size_t allowed = verbs->sizing.conns_max;

    if (allowed + 1 >= (size_t)verbs->size)
        return allowed;
    allowed = (allowed - verbs->kept_for_peers) / 2;
    list_for_each(node, &verbs->connecting)
        allowed -= allowed && container_of(node, struct verbs_conn, in_connecting)->use.is_ours;
    return allowed;
}

static void note_use(struct verbs_conn *conn)
{
    conn->use.last_time = conn->verbs->polled_time;
    conn->use.last_busy_time = conn->verbs->busy_time;
}

/* Other programs share the adapter, and queues count as locked memory. */
static bool make_do(struct verbs *verbs)
{
    if (verbs->open_count < CONNS_MIN)
        return false;
    verbs->sizing.conns_max = verbs->open_count;
    verbs->kept_for_peers = 0;
    for (uint32_t i = 0; i < verbs->conn_count; i++)
        verbs->conns[i]->use.is_kept_for_peer = false;
    log_detail(1, "%s has room for only %u connections of this rank", verbs->base.device,
               verbs->open_count);
    return true;
}

static bool admit(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;

    if (!conn_acquire(conn))
        return (errno == ENOMEM || errno == EAGAIN) && make_do(verbs);
    list_remove(&conn->in_queue);
    conn->use.is_ours = !conn->has_request;
    conn->use.traffic = 0;
    note_use(conn);
    verbs->admission_time = verbs->polled_time;
    return conn_send_request(conn);
}

static struct verbs_conn *next_in_line(const struct verbs *verbs)
{
    const struct list *queue = !list_is_empty(&verbs->wanted) && own_requests_allowed(verbs)
                                   ? &verbs->wanted
                                   : &verbs->requested;

    return list_is_empty(queue) ? NULL : container_of(queue->next, struct verbs_conn, in_queue);
}

static bool is_any_waiting(const struct verbs *verbs)
{
    return !list_is_empty(&verbs->wanted) || !list_is_empty(&verbs->requested);
}

static bool admit_waiting(struct verbs *verbs)
{
    for (struct verbs_conn *conn;
         verbs->open_count < verbs->sizing.conns_max && (conn = next_in_line(verbs));) {
        if (verbs->open_count == verbs->sizing.conns && !queues_add_conns(verbs))
            make_do(verbs);
        else if (!admit(conn))
            return false;
    }
    verbs->needs_scan |= is_any_waiting(verbs);
    return true;
}

struct conn *conn_cache_connect(struct iface *iface, int rank, const void *address)
{
    struct verbs *verbs = verbs_of(iface);
    struct verbs_conn *conn = conn_to_rank(verbs, rank);

    if (!conn)
        return NULL;
    conn->peer = address_unpack(address);
    conn->knows_address = true;
    if (conn->state == CONN_CLOSED)
        conn_want(conn);
    return admit_waiting(verbs) ? &conn->base : NULL;
}

/* The latest request goes first, since its sender is the least likely to have given up or left. */
bool conn_cache_on_request(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;

    conn->has_request = true;
    if (conn_is_connecting(conn))
        return conn_send_request(conn);
    if (conn->state != CONN_CLOSED) {
        closing_on_peer_gone(conn);
        return true;
    }
    list_remove(&conn->in_queue);
    list_insert_after(&verbs->requested, &conn->in_queue);
    return admit_waiting(verbs);
}

/* Returns whether the layers above have used it since the last look. */
static bool look_for_use(struct verbs_conn *conn)
{
    uint32_t traffic = conn->gate->counts.sent + conn->received - conn->empty_packets;

    if (traffic == conn->use.traffic)
        return false;
    conn->use.traffic = traffic;
    conn->use.failures = 0;
    note_use(conn);
    return true;
}

/*
 * Longer each time, so that a peer gets its turn in the end, however seldom it polls. One that has
 * not answered may be away for hours, and its answer will bring the connection back.
 */
static uint64_t grace_for(const struct verbs_conn *conn)
{
    if (conn->use.traffic)
        return PAUSE_MAX;
    return FIRST_GRACE << (conn->has_answered
                               ? conn->use.failures
                               : min_size(conn->use.failures, UNANSWERED_DOUBLINGS_MAX));
}

static bool has_expired(const struct verbs_conn *conn)
{
    return !is_kept(conn) && conn->verbs->polled_time - conn->use.last_time >= grace_for(conn);
}

static void evict(struct verbs_conn *conn)
{
    conn->use.failures +=
        !conn->use.traffic && (conn->has_answered || conn->use.failures < UNANSWERED_DOUBLINGS_MAX);
    if (conn->state < CONN_CONFIRMED)
        conn_release(conn);
    else
        closing_begin(conn);
}

static struct verbs_conn *least_recently_used(const struct verbs *verbs, bool is_starving)
{
    struct verbs_conn *least = NULL;

    list_for_each(node, &verbs->open) {
        struct verbs_conn *conn = open_conn_at(node);
        bool may_go = (has_expired(conn) && !conn_has_transfers(conn)) ||
                      (is_starving && conn->use.traffic && !is_kept(conn));

        if (conn->state == CONN_UP && may_go &&
            (!least || conn->use.last_time < least->use.last_time))
            least = conn;
    }
    return least;
}

static size_t length_up_to(const struct list *list, size_t most)
{
    size_t length = 0;

    for (const struct list *node = list->next; node != list && length < most; node = node->next)
        length++;
    return length;
}

static void make_room(struct verbs *verbs)
{
    size_t most = verbs->sizing.conns_max, closing = 0;

    list_for_each_safe(node, &verbs->open) {
        struct verbs_conn *conn = open_conn_at(node);

        /* Else a slow path would never be found, and a lost one never named. */
        if (conn_is_connecting(conn) && resolution_is_under_way(conn))
            note_use(conn);
        if (conn_is_connecting(conn) && has_expired(conn))
            evict(conn);
        closing += conn->state == CONN_CLOSING &&
                   verbs->polled_time - conn->closing.start_time < STARVATION_TIME;
    }
    size_t waiting = length_up_to(&verbs->requested, most) +
                     length_up_to(&verbs->wanted, own_requests_allowed(verbs));
    bool is_starving = verbs->polled_time - verbs->admission_time >= STARVATION_TIME;

    for (size_t coming = most - verbs->open_count + closing; coming < waiting; coming++) {
        struct verbs_conn *conn = least_recently_used(verbs, is_starving && !coming);

        if (!conn)
            return;
        evict(conn);
    }
}

/* Time counts only while there is traffic, so a rank that waits goes on watching all its peers. */
static void close_idle(struct verbs *verbs)
{
    size_t staying = 0;

    list_for_each(node, &verbs->open) {
        struct verbs_conn *conn = open_conn_at(node);

        if (conn->state == CONN_UP && ++staying > FIRST_CONNS && !is_kept(conn) &&
            !conn->is_neighbour && verbs->busy_time - conn->use.last_busy_time >= IDLE_TIME)
            closing_begin(conn);
    }
}

static bool scan(struct verbs *verbs)
{
    bool is_busy = false;

    verbs->needs_scan = false;
    list_for_each_safe(node, &verbs->open) {
        struct verbs_conn *conn = open_conn_at(node);

        is_busy |= look_for_use(conn);
        keep_if_asked(conn);
        if (!bulk_resume(conn) || !closing_advance(conn))
            return false;
    }
    verbs->busy_time += is_busy ? verbs->polled_time - verbs->scan_time : 0;
    verbs->scan_time = verbs->polled_time;
    if (!is_any_waiting(verbs)) {
        verbs->admission_time = verbs->polled_time;
        close_idle(verbs);
        return true;
    }
    make_room(verbs);
    return admit_waiting(verbs);
}

bool conn_cache_tick(struct verbs *verbs, uint64_t now)
{
    /* A longer gap was spent outside the library, or stopped. */
    uint64_t step = min_size(now - verbs->tick_time, 2 * SCAN_INTERVAL);

    verbs->tick_time = now;
    verbs->polled_time += step;
    if ((verbs->needs_scan || verbs->polled_time - verbs->scan_time >= SCAN_INTERVAL) &&
        !scan(verbs))
        return false;
    return conns_retry(verbs, step);
}
