#include "port_endpoint.h"

#include "base/clock.h"
#include "ports.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sched.h>
#include <string.h>

/* Nobody may be polling when probes come. Those that find no receive repeat earlier ones. */
enum { SEND_DEPTH = 16, RECEIVE_DEPTH = 256 };

enum { ID_OF_SEND, ID_OF_RECEIVE };

#define SEND_TIMEOUT (2 * SECOND)

static bool fail(struct endpoint *endpoint, const char *attempt, int error)
{
    errmsg_set(&endpoint->err, "it cannot %s: %s", attempt, strerror(error));
    errno = error;
    return false;
}

static bool post_receive(struct endpoint *endpoint)
{
    struct ibv_sge sge = {(uintptr_t)endpoint->mr->addr, ENDPOINT_BUFFER_BYTES, endpoint->mr->lkey};
    struct ibv_recv_wr request = {ID_OF_RECEIVE, NULL, &sge, 1}, *rejected;
    int error = ibv_post_recv(endpoint->qp, &request, &rejected);

    return !error || fail(endpoint, "post a receive", error);
}

static bool start_queue_pair(struct endpoint *endpoint, uint32_t qkey)
{
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = endpoint->port.pkey_index,
                               .port_num = endpoint->port.number,
                               .qkey = qkey};
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR}, sending = {.qp_state = IBV_QPS_RTS};
    int error = endpoint->api->ibv_modify_qp(
        endpoint->qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

    if (!error)
        error = endpoint->api->ibv_modify_qp(endpoint->qp, &receiving, IBV_QP_STATE);
    if (!error)
        error = endpoint->api->ibv_modify_qp(endpoint->qp, &sending, IBV_QP_STATE | IBV_QP_SQ_PSN);
    return !error || fail(endpoint, "start a datagram queue pair", error);
}

bool endpoint_open(struct endpoint *endpoint, const char *name, const struct settings *settings,
                   void *buffer, uint32_t qkey)
{
    const struct ibverbs *api = endpoint->api;
    struct port *port = &endpoint->port;

    if (!port_open(port, api, name, settings, &endpoint->err))
        return false;
    size_t depth_max = min_size((size_t)port->device.max_qp_wr, (size_t)port->device.max_cqe / 2);
    uint32_t receives = (uint32_t)min_size(RECEIVE_DEPTH, depth_max);

    endpoint->send_depth = (uint32_t)min_size(SEND_DEPTH, depth_max);
    if (!(endpoint->pd = api->ibv_alloc_pd(port->context)))
        return fail(endpoint, "create a protection domain", errno);
    if (!(endpoint->mr = api->ibv_reg_mr_iova2(endpoint->pd, buffer, ENDPOINT_BUFFER_BYTES,
                                               (uintptr_t)buffer, IBV_ACCESS_LOCAL_WRITE)))
        return fail(endpoint, "register memory", errno);
    if (!(endpoint->cq = api->ibv_create_cq(port->context, (int)(receives + endpoint->send_depth),
                                            NULL, NULL, 0)))
        return fail(endpoint, "create a completion queue", errno);
    struct ibv_qp_init_attr attributes = {
        .send_cq = endpoint->cq,
        .recv_cq = endpoint->cq,
        .cap = {endpoint->send_depth, receives, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_UD,
    };

    if (!(endpoint->qp = api->ibv_create_qp(endpoint->pd, &attributes)))
        return fail(endpoint, "create a datagram queue pair", errno);
    bool is_ready = start_queue_pair(endpoint, qkey);

    while (is_ready && receives--)
        is_ready = post_receive(endpoint);
    return is_ready;
}

void endpoint_close(struct endpoint *endpoint)
{
    const struct ibverbs *api = endpoint->api;

    if (endpoint->qp)
        api->ibv_destroy_qp(endpoint->qp);
    if (endpoint->cq)
        api->ibv_destroy_cq(endpoint->cq);
    if (endpoint->mr)
        api->ibv_dereg_mr(endpoint->mr);
    if (endpoint->pd)
        api->ibv_dealloc_pd(endpoint->pd);
    if (endpoint->port.context)
        api->ibv_close_device(endpoint->port.context);
}

static void on_completion(struct endpoint *endpoint, const struct ibv_wc *completion)
{
    bool has_failed = completion->status != IBV_WC_SUCCESS;

    if (has_failed &&
        (completion->wr_id == ID_OF_SEND || completion->status == IBV_WC_WR_FLUSH_ERR)) {
        errmsg_set(&endpoint->err, "its datagram queue pair has failed: %s",
                   endpoint->api->ibv_wc_status_str(completion->status));
    } else if (completion->wr_id == ID_OF_SEND) {
        endpoint->sends_out--;
    } else {
        if (!has_failed && completion->wc_flags & IBV_WC_WITH_IMM &&
            ntohl(completion->imm_data) < PROBED_PORTS_MAX)
            endpoint->senders |= UINT32_C(1) << ntohl(completion->imm_data);
        post_receive(endpoint);
    }
}

void endpoint_drain(struct endpoint *endpoint)
{
    uint64_t deadline = clock_now() + SEND_TIMEOUT;
    struct ibv_wc completion;

    while (!endpoint->err.text[0]) {
        bool is_late = clock_now() > deadline; /* before the poll, as the process may be stopped */
        int count = ibv_poll_cq(endpoint->cq, 1, &completion);

        if (count > 0)
            on_completion(endpoint, &completion);
        else if (count < 0)
            fail(endpoint, "poll its completion queue", EIO);
        else if (!endpoint->sends_out)
            return;
        else if (is_late)
            fail(endpoint, "send a datagram", ETIMEDOUT);
        else
            sched_yield();
    }
}

void endpoint_send(struct endpoint *endpoint, struct ibv_ah *path, const struct probe_address *to,
                   uint32_t index)
{
    struct ibv_send_wr *rejected, request = {
                                      .wr_id = ID_OF_SEND,
                                      .opcode = IBV_WR_SEND_WITH_IMM,
                                      .send_flags = IBV_SEND_SIGNALED,
                                      .imm_data = htonl(index),
                                      .wr.ud = {path, probe_qp_number(*to), to->qkey},
                                  };

    if (endpoint->sends_out == endpoint->send_depth)
        endpoint_drain(endpoint);
    if (endpoint->err.text[0])
        return;
    int error = ibv_post_send(endpoint->qp, &request, &rejected);

    if (error)
        fail(endpoint, "send a datagram", error);
    else
        endpoint->sends_out++;
}
