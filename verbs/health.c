#include "health.h"

#include "base/clock.h"
#include "base/log.h"
#include "conn.h"
#include "diagnosis.h"
#include "sending.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#define EVENT_INTERVAL (100 * MILLISECOND)
#define PROBE_INTERVAL SECOND
#define ACK_TIMEOUT_UNIT UINT64_C(4096) /* nanoseconds */

/* Soft-RoCE never reports that a queue pair has drained. */
enum { DRAIN_TIMEOUT_MS = 20 };

bool health_open(struct verbs *verbs)
{
    int descriptor = verbs->port.context->async_fd;
    int flags = fcntl(descriptor, F_GETFL);

    return (flags >= 0 && fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) == 0) ||
           diagnose_call(verbs, "watch the device's events", errno);
}

static bool on_event(struct verbs *verbs, const struct ibv_async_event *event, uint64_t now)
{
    const char *name = verbs->api.ibv_event_type_str(event->event_type);
    const struct verbs_conn *conn;

    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        conn = conn_by_qp_number(verbs, event->element.qp->qp_num);
        verbs->base.err_rank = conn ? conn->base.rank : -1;
        return errmsg_set(&verbs->base.err,
                          "%s. Most likely a buffer was freed while its message was active, or the "
                          "adapter has failed",
                          name);
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        verbs->base.err_rank = -1;
        return errmsg_set(&verbs->base.err,
                          "%s. Most likely the adapter has failed or was reset; see the kernel log",
                          name);
    case IBV_EVENT_PORT_ERR:
        if (event->element.port_num != verbs->port.number || verbs->port_down_time)
            return true;
        verbs->port_down_time = now;
        if (verbs->conn_count)
            log_warning("%s is down; the job ends unless it comes back soon", verbs->base.device);
        return true;
    case IBV_EVENT_PORT_ACTIVE:
        if (event->element.port_num == verbs->port.number)
            verbs->port_down_time = 0;
        break;
    default:
        break;
    }
    log_detail(3, "%s reports: %s", verbs->base.device, name);
    return true;
}

/* An event that is not acknowledged blocks the destruction of what it is about. */
static bool read_events(struct verbs *verbs, uint64_t now)
{
    struct ibv_async_event event;
    bool healthy = true;

    while (healthy && verbs->api.ibv_get_async_event(verbs->port.context, &event) == 0) {
        healthy = on_event(verbs, &event, now);
        verbs->api.ibv_ack_async_event(&event);
    }
    return healthy;
}

/* An adapter may take up to four times the nominal timeout for each try. */
static uint64_t longest_retry_time(const struct settings *settings)
{
    return 4 * (ACK_TIMEOUT_UNIT << settings->verbs_timeout) *
           (uint64_t)(settings->verbs_retries + 1);
}

/* Set-up does not time out, and Soft-RoCE can lose a request with its port and never fail it. */
static bool check_port(struct verbs *verbs, uint64_t now)
{
    uint64_t outage = verbs->port_down_time ? now - verbs->port_down_time : 0;

    if (!verbs->conn_count || outage <= longest_retry_time(verbs->settings))
        return true;
    verbs->base.err_rank = verbs->conns[0]->base.rank;
    return errmsg_set(&verbs->base.err, "the port has been down for %.0f s",
                      (double)outage / (double)SECOND);
}

static bool probe_if_silent(struct verbs_conn *conn)
{
    bool is_silent = !(conn->heard & HEARD_SINCE_PROBE);

    conn->heard &= (uint8_t)~HEARD_SINCE_PROBE;
    return !is_silent || sending_probe(conn);
}

/* Only a sender learns that its peer has died. */
static bool probe_silent_conns(struct verbs *verbs)
{
    list_for_each(node, &verbs->open) {
        struct verbs_conn *conn = container_of(node, struct verbs_conn, in_open);

        if (!probe_if_silent(conn) || (conn->bulk && !probe_if_silent(conn->bulk)))
            return false;
    }
    return true;
}

bool health_check(struct verbs *verbs, uint64_t now)
{
    if (now < verbs->next_event_check)
        return true;
    verbs->next_event_check = now + EVENT_INTERVAL;
    if (!read_events(verbs, now))
        return false;
    if (now < verbs->next_probe)
        return true;
    verbs->next_probe = now + PROBE_INTERVAL;
    return check_port(verbs, now) && probe_silent_conns(verbs);
}

void health_await_drained(struct verbs *verbs, uint32_t count)
{
    struct pollfd events = {verbs->port.context->async_fd, POLLIN, 0};
    struct ibv_async_event event;

    while (count && poll(&events, 1, DRAIN_TIMEOUT_MS) > 0 &&
           verbs->api.ibv_get_async_event(verbs->port.context, &event) == 0) {
        count -= event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
        verbs->api.ibv_ack_async_event(&event);
    }
}
