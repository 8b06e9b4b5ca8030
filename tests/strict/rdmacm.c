/* As in the kernel, an address that ARP does not resolve fails only at the end of its timeout. */
#include "rdmacm.h"

#include "base/clock.h"
#include "check.h"
#include "inject.h"

enum { LOOKUPS_MAX = 256, SLOW_LOOKUPS = 2 };

struct cm_calls real_cm_calls;

static struct failing_lookup {
    struct rdma_cm_event event;
    uint64_t time;
} lookups[LOOKUPS_MAX];
static size_t lookup_count;
static struct rdma_cm_event injected;

int strict_rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *parameters)
{
    inject_before_conn_request(parameters->private_data);
    return real_cm_calls.rdma_connect(id, parameters);
}

/* Each attempt resolves the address anew, so only the first ones fail that are slow. */
int strict_rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *source,
                             struct sockaddr *target, int timeout_ms)
{
    static unsigned attempts;
    int error = attempts < SLOW_LOOKUPS ? inject_path_error(&attempts) : 0;

    if (!error)
        return real_cm_calls.rdma_resolve_addr(id, source, target, timeout_ms);
    CHECK(lookup_count < LOOKUPS_MAX);
    lookups[lookup_count++] = (struct failing_lookup){
        {.id = id, .event = RDMA_CM_EVENT_ADDR_ERROR, .status = -error},
        clock_now() + (uint64_t)timeout_ms * MILLISECOND,
    };
    return 0;
}

int strict_rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    for (struct failing_lookup *each = lookups; each < lookups + lookup_count; each++) {
        if (each->event.id->channel == channel && clock_now() >= each->time) {
            injected = each->event;
            *each = lookups[--lookup_count];
            *event = &injected;
            return 0;
        }
    }
    return real_cm_calls.rdma_get_cm_event(channel, event);
}

int strict_rdma_ack_cm_event(struct rdma_cm_event *event)
{
    return event == &injected ? 0 : real_cm_calls.rdma_ack_cm_event(event);
}

int strict_rdma_destroy_id(struct rdma_cm_id *id)
{
    for (struct failing_lookup *each = lookups; each < lookups + lookup_count; each++)
        if (each->event.id == id)
            *each = lookups[--lookup_count];
    return real_cm_calls.rdma_destroy_id(id);
}
