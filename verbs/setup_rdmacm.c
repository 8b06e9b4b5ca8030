/*
 * Connection set-up through librdmacm, which asks the subnet manager or the IP stack for the path.
 * The queue pairs stay ours. When both sides call at once, the lower rank's call wins. A call that
 * times out, because the peer is computing, is simply made again.
 *
 * A link's set-up state is its rdma_cm_id. With one, the link is calling while it is LINK_NEW, and
 * has accepted a call while it is LINK_RECEIVING.
 */
#include "base/heap.h"
#include "diagnosis.h"
#include "link.h"
#include "rdmacm.h"

#include <errno.h>
#include <string.h>

enum { RESOLVE_TIMEOUT_MS = 10000, RETRY_MAX = 7 };

/* The reason that a peer's kernel gives when nobody listens on the port any more. */
enum { REJECTED_NO_LISTENER = 8 };

/* With librdmacm's 56 bytes there is no room for an address; the reply needs only the secret. */
struct call {
    struct greeting greeting;
    uint64_t caller_secret;
};

/* An id cannot be destroyed before its events are acknowledged, so we work on copies. */
struct cm_event {
    enum rdma_cm_event_type type;
    int status;
    struct rdma_cm_id *id;
    struct call call;
};

static bool rdmacm_open(struct verbs *verbs)
{
    verbs->setup_state = heap_allocate(1, sizeof(struct rdmacm));
    if (!verbs->setup_state)
        return fault_set(&verbs->base.fault, "out of memory");
    return rdmacm_listen(verbs->setup_state, verbs);
}

static void rdmacm_close_setup(struct verbs *verbs)
{
    if (verbs->setup_state)
        rdmacm_close(verbs->setup_state);
    free(verbs->setup_state);
}

static void rdmacm_forget(struct verbs_link *link)
{
    const struct rdmacm *cm = link->verbs->setup_state;

    if (link->setup_state)
        cm->rdma_destroy_id(link->setup_state);
    link->setup_state = NULL;
}

static bool start_over(struct verbs_link *link)
{
    rdmacm_forget(link);
    return link_reset(link, link->verbs->port.pkey_index);
}

static bool rdmacm_call(struct verbs_link *link)
{
    struct verbs *verbs = link->verbs;
    const struct rdmacm *cm = verbs->setup_state;
    union socket_address source = socket_address_of(verbs->address.ip, 0);
    union socket_address target = socket_address_of(link->peer.ip, link->peer.tcp_port);
    struct rdma_cm_id *id;

    if (link->setup_state)
        return true;
    if (cm->rdma_create_id(cm->channel, &id, link, RDMA_PS_TCP) != 0)
        return diagnose_call(verbs, "create a librdmacm identifier", errno);
    link->setup_state = id;
    return cm->rdma_resolve_addr(id, &source.any, &target.any, RESOLVE_TIMEOUT_MS) == 0 ||
           diagnose_call(verbs, "resolve the peer's IP address", errno);
}

static struct rdma_conn_param parameters_for(const struct verbs_link *link, const struct call *call)
{
    return (struct rdma_conn_param){
        .private_data = call,
        .private_data_len = sizeof *call,
        .responder_resources = RDMA_MAX_RESP_RES,
        .initiator_depth = RDMA_MAX_INIT_DEPTH,
        .retry_count = RETRY_MAX,
        .rnr_retry_count = RETRY_MAX,
        .srq = 1,
        .qp_num = link->qp->qp_num,
    };
}

/* False if the call has died in the meantime. */
static bool ask_for_route(const struct verbs_link *link, struct route_to_peer *route,
                          uint16_t *pkey_index)
{
    const struct port *port = &link->verbs->port;
    const struct rdmacm *cm = link->verbs->setup_state;
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT};
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR}, sending = {.qp_state = IBV_QPS_RTS};
    int mask;

    if (cm->rdma_init_qp_attr(link->setup_state, &init, &mask) != 0 ||
        cm->rdma_init_qp_attr(link->setup_state, &receiving, &mask) != 0 ||
        cm->rdma_init_qp_attr(link->setup_state, &sending, &mask) != 0)
        return false;
    *pkey_index = init.pkey_index;
    *route = (struct route_to_peer){receiving.ah_attr, receiving.path_mtu, sending.sq_psn,
                                    receiving.rq_psn};
    if (route->path.is_global)
        route->path.grh.traffic_class = port->traffic_class;
    if (port->service_level)
        route->path.sl = port->service_level;
    return true;
}

/* Takes only the path from librdmacm: its receiver-not-ready timer, for one, is 655 ms. */
static bool connect_queue_pair(struct verbs_link *link, const struct greeting *greeting)
{
    struct route_to_peer route;
    uint16_t pkey_index;

    if (!ask_for_route(link, &route, &pkey_index))
        return start_over(link);
    return link_reset(link, pkey_index) && link_begin_receiving(link, greeting, &route);
}

static bool our_call_prevails(const struct verbs_link *link)
{
    return link->state == LINK_UP ||
           (link->state == LINK_NEW && link->setup_state && link->verbs->rank < link->base.rank);
}

static bool on_request(struct verbs *verbs, const struct cm_event *event)
{
    const struct rdmacm *cm = verbs->setup_state;
    bool is_ours = greeting_is_for_us(verbs, &event->call.greeting);
    struct verbs_link *link = is_ours ? link_to_rank(verbs, event->call.greeting.rank) : NULL;

    if (!link || our_call_prevails(link)) {
        cm->rdma_reject(event->id, NULL, 0);
        cm->rdma_destroy_id(event->id);
        return link || !is_ours;
    }
    rdmacm_forget(link);
    link->setup_state = event->id;
    event->id->context = link;
    if (!connect_queue_pair(link, &event->call.greeting))
        return false;
    struct call reply = {greeting_for(link, event->call.caller_secret), 0};
    struct rdma_conn_param parameters = parameters_for(link, &reply);

    return link->state == LINK_NEW || cm->rdma_accept(event->id, &parameters) == 0 ||
           start_over(link);
}

static bool on_route(struct verbs_link *link)
{
    const struct rdmacm *cm = link->verbs->setup_state;
    struct call call = {greeting_for(link, link->peer.secret), link->verbs->address.secret};
    struct rdma_conn_param parameters = parameters_for(link, &call);

    return cm->rdma_connect(link->setup_state, &parameters) == 0 ||
           diagnose_call(link->verbs, "call the peer through librdmacm", errno);
}

static bool on_response(struct verbs_link *link, const struct greeting *greeting)
{
    const struct rdmacm *cm = link->verbs->setup_state;

    if (!greeting_is_for_us(link->verbs, greeting))
        return start_over(link);
    if (!connect_queue_pair(link, greeting))
        return false;
    if (link->state == LINK_NEW)
        return true;
    if (cm->rdma_establish(link->setup_state) != 0)
        return start_over(link);
    link_come_up(link, true);
    return true;
}

static bool on_link_event(struct verbs_link *link, const struct cm_event *event)
{
    struct verbs *verbs = link->verbs;
    const struct rdmacm *cm = verbs->setup_state;

    verbs->base.fault_rank = link->base.rank;
    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return cm->rdma_resolve_route(event->id, RESOLVE_TIMEOUT_MS) == 0 ||
               diagnose_call(verbs, "resolve the route to the peer", errno);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return on_route(link);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        return on_response(link, &event->call.greeting);
    case RDMA_CM_EVENT_ESTABLISHED:
        link_come_up(link, false);
        return true;
    case RDMA_CM_EVENT_REJECTED:
        if (event->status == REJECTED_NO_LISTENER)
            return fault_set(&verbs->base.fault, "nobody listens there. Most likely it has died");
        return start_over(link);
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
        /* A busy caller may yet act on our acceptance, so only its next call replaces that. */
        return link->state == LINK_RECEIVING || start_over(link);
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
        return fault_set(&verbs->base.fault,
                         "%s (status %d). Most likely the two ports are not on one IP network",
                         cm->rdma_event_str(event->type), event->status);
    default:
        return true;
    }
}

static bool take_event(const struct rdmacm *cm, struct cm_event *copy)
{
    struct rdma_cm_event *event;

    if (cm->rdma_get_cm_event(cm->channel, &event) != 0)
        return false;
    *copy = (struct cm_event){.type = event->event, .status = event->status, .id = event->id};
    if (event->param.conn.private_data && event->param.conn.private_data_len >= sizeof copy->call)
        memcpy(&copy->call, event->param.conn.private_data, sizeof copy->call);
    cm->rdma_ack_cm_event(event);
    return true;
}

/* Once a link is up, its completions tell us all that we need to know. */
static bool rdmacm_tend(struct verbs *verbs)
{
    struct cm_event event;
    bool healthy = true;

    while (healthy && take_event(verbs->setup_state, &event)) {
        struct verbs_link *link = event.id->context;

        if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
            healthy = on_request(verbs, &event);
        else if (link && link->state != LINK_UP)
            healthy = on_link_event(link, &event);
    }
    return healthy;
}

static void rdmacm_first_packet(struct verbs_link *link)
{
    const struct rdmacm *cm = link->verbs->setup_state;

    if (link->setup_state)
        cm->rdma_notify(link->setup_state, IBV_EVENT_COMM_EST);
}

const struct setup setup_by_rdmacm = {
    .open = rdmacm_open,
    .close = rdmacm_close_setup,
    .call = rdmacm_call,
    .forget = rdmacm_forget,
    .tend = rdmacm_tend,
    .first_packet = rdmacm_first_packet,
};
