#include "health.h"

#include "base/clock.h"
#include "base/log.h"
#include "diagnosis.h"
#include "link.h"
#include "sending.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#define EVENT_INTERVAL (100 * MILLISECOND)
#define PROBE_INTERVAL SECOND

/* Soft-RoCE never reports that a queue pair has drained. */
enum { DRAIN_PATIENCE_MS = 20 };

bool health_open(struct verbs *verbs)
{
    int descriptor = verbs->port.context->async_fd;
    int flags = fcntl(descriptor, F_GETFL);

    return (flags >= 0 && fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) == 0) ||
           diagnose_call(verbs, "watch the device's events", errno);
}

static bool on_event(struct verbs *verbs, const struct ibv_async_event *event)
{
    const char *name = verbs->api.ibv_event_type_str(event->event_type);
    const struct verbs_link *link;

    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        link = link_by_qp_number(verbs, event->element.qp->qp_num);
        verbs->base.fault_rank = link ? link->base.rank : -1;
        return fault_set(&verbs->base.fault,
                         "%s. Most likely a buffer was freed while its message was active, or the "
                         "adapter has failed",
                         name);
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        verbs->base.fault_rank = -1;
        return fault_set(&verbs->base.fault,
                         "%s. Most likely the adapter has failed or was reset; see the kernel log",
                         name);
    case IBV_EVENT_PORT_ERR:
        if (event->element.port_num == verbs->port.number && verbs->link_count)
            log_warning("%s is down; the job ends unless it comes back soon", verbs->base.device);
        return true;
    default:
        log_detail(3, "%s reports: %s", verbs->base.device, name);
        return true;
    }
}

/* An event that is not acknowledged blocks the destruction of what it is about. */
static bool read_events(struct verbs *verbs)
{
    struct ibv_async_event event;
    bool healthy = true;

    while (healthy && verbs->api.ibv_get_async_event(verbs->port.context, &event) == 0) {
        healthy = on_event(verbs, &event);
        verbs->api.ibv_ack_async_event(&event);
    }
    return healthy;
}

/* Only a sender learns that its peer has died. */
static bool probe_silent_links(struct verbs *verbs)
{
    for (uint32_t i = 0; i < verbs->link_count; i++) {
        struct verbs_link *link = verbs->links[i];

        if (!link->is_heard && !sending_probe(link))
            return false;
        link->is_heard = false;
    }
    return true;
}

bool health_check(struct verbs *verbs, uint64_t now)
{
    if (now < verbs->next_event_check)
        return true;
    verbs->next_event_check = now + EVENT_INTERVAL;
    if (!read_events(verbs))
        return false;
    if (now < verbs->next_probe)
        return true;
    verbs->next_probe = now + PROBE_INTERVAL;
    return probe_silent_links(verbs);
}

void health_await_drained(struct verbs *verbs, uint32_t count)
{
    struct pollfd events = {verbs->port.context->async_fd, POLLIN, 0};
    struct ibv_async_event event;

    while (count && poll(&events, 1, DRAIN_PATIENCE_MS) > 0 &&
           verbs->api.ibv_get_async_event(verbs->port.context, &event) == 0) {
        count -= event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
        verbs->api.ibv_ack_async_event(&event);
    }
}
