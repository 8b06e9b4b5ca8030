#include "link.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/heap.h"
#include "region.h"

#define CLOSING_PATIENCE SECOND

static const char *likely_cause(ucs_status_t status)
{
    switch (status) {
    case UCS_ERR_UNREACHABLE:
        return "the two ranks have no device in common, or chose interfaces that cannot reach each "
               "other; see UCX_TLS and UCX_NET_DEVICES";
    case UCS_ERR_NO_MEMORY:
        return "memory, or the memory-lock limit (ulimit -l), has run out";
    case UCS_ERR_INVALID_PARAM:
    case UCS_ERR_MESSAGE_TRUNCATED:
        return "a peer has sent something malformed";
    default:
        return "the peer has died, or the network between the two is down";
    }
}

bool note_failure(struct ucx *ucx, int rank, const char *attempt, ucs_status_t status)
{
    if (ucx->has_failed)
        return false;
    ucx->has_failed = true;
    ucx->base.fault_rank = rank;
    return fault_set(&ucx->base.fault, "UCX cannot %s: %s. Most likely %s", attempt,
                     ucx->api.ucs_status_string(status), likely_cause(status));
}

struct ucx_link *link_to(struct ucx *ucx, int rank)
{
    struct ucx_link *link = ucx->by_rank[rank];

    if (likely(link))
        return link;
    if (!(link = heap_allocate(1, sizeof *link))) {
        note_failure(ucx, rank, "connect", UCS_ERR_NO_MEMORY);
        return NULL;
    }
    link->base = (struct link){&ucx->base, rank};
    link->ucx = ucx;
    link->next_out = link->next_in = FIRST_SERIAL;
    list_init(&link->early);
    link->next = ucx->links;
    return ucx->links = ucx->by_rank[rank] = link;
}

static void on_broken(void *subject, ucp_ep_h ep, ucs_status_t status)
{
    struct ucx_link *link = subject;

    (void)ep;
    note_failure(link->ucx, link->base.rank, "keep the connection", status);
}

/*
 * UCX reports dead peers only if it may leave out its shared-memory transports. They are wanted
 * only where ours is ruled out by a setting: where ours has failed, theirs is not to be trusted.
 */
static bool wants_shared_memory(const struct ucx *ucx, const struct ucx_address *peer)
{
    return peer->host == ucx->address->host &&
           !((uint64_t)ucx->settings->transport >> TRANSPORT_SHM & 1);
}

struct link *link_connect_ucx(struct endpoint *endpoint, int rank, const void *address)
{
    const struct ucx_address *peer = address;
    struct ucx *ucx = ucx_of(endpoint);
    struct ucx_link *link = link_to(ucx, rank);

    if (!link)
        return NULL;
    link->secret = peer->secret;
    link->handles_errors = !wants_shared_memory(ucx, peer);
    ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const ucp_address_t *)peer->worker,
        .err_mode = link->handles_errors ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE,
        .err_handler = {on_broken, link},
    };
    ucs_status_t status = ucx->api.ucp_ep_create(ucx->worker, &parameters, &link->ep);

    ucx->is_armed = false;
    if (status != UCS_OK) {
        note_failure(ucx, rank, "connect", status);
        return NULL;
    }
    counter_add(COUNTER_CONNECTIONS, 1);
    return &link->base;
}

/* By force, since the peer may be gone. UCX allows that only with error handling. */
static void close_link(struct ucx_link *link, uint64_t deadline)
{
    const struct ucx *ucx = link->ucx;
    ucp_request_param_t by_force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                    .flags = UCP_EP_CLOSE_FLAG_FORCE};

    remote_regions_forget(link);
    if (!link->ep || !link->handles_errors)
        return;
    ucs_status_ptr_t request = ucx->api.ucp_ep_close_nbx(link->ep, &by_force);

    if (!UCS_PTR_IS_PTR(request))
        return;
    while (ucx->api.ucp_request_check_status(request) == UCS_INPROGRESS && clock_now() < deadline)
        ucx->api.ucp_worker_progress(ucx->worker);
    ucx->api.ucp_request_free(request);
}

void links_close(struct ucx *ucx)
{
    uint64_t deadline = clock_now() + CLOSING_PATIENCE;

    for (struct ucx_link *link = ucx->links; link; link = link->next)
        close_link(link, deadline);
    if (ucx->worker)
        ucx->api.ucp_worker_destroy(ucx->worker);
    ucx->worker = NULL;
    while (ucx->links) {
        struct ucx_link *link = ucx->links;

        ucx->links = link->next;
        free(link);
    }
}
