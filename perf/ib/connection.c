#include "connection.h"

#include "bench/buffer.h"
#include "bench/library.h"

#include <errno.h>
#include <string.h>

/* What perftest asks for. */
enum { INLINE_BYTES = 236, RNR_TIMER = 12, RNR_RETRY_FOR_EVER = 7 };

struct address {
    struct port_address port;
    uint32_t qp_number;
};

void swap_with(int peer, void *own, void *theirs, size_t bytes)
{
    const struct buffer out = {own, bytes, bytes, 1}, in = {theirs, bytes, bytes, 1};
    void *exchange =
        library.declare((struct message[]){{&in, peer, 0, false}, {&out, peer, 0, true}}, 2);

    library.start(exchange);
    library.wait(exchange);
    library.free(exchange);
}

static struct connection create(const struct adapter *adapter, uint32_t depth)
{
    struct connection connection = {.depth = depth};

    connection.cq =
        adapter->api.ibv_create_cq(adapter->port.context, 2 * (int)depth, NULL, NULL, 0);
    for (uint32_t wanted = 2 * INLINE_BYTES; connection.cq && !connection.qp && wanted;) {
        wanted /= 2;
        struct ibv_qp_init_attr request = {.send_cq = connection.cq,
                                           .recv_cq = connection.cq,
                                           .cap = {depth, depth, 1, 1, wanted},
                                           .qp_type = IBV_QPT_RC};

        connection.qp = adapter->api.ibv_create_qp(adapter->pd, &request);
        connection.inline_bytes = request.cap.max_inline_data;
    }
    if (!connection.qp)
        bench_fatal("cannot create queues of depth %u: %s", depth, strerror(errno));
    return connection;
}

static void modify(const struct adapter *adapter, struct ibv_qp *qp, struct ibv_qp_attr attributes,
                   int mask)
{
    int error = adapter->api.ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);

    if (error)
        bench_fatal("cannot connect a queue pair: %s", strerror(error));
}

struct connection connection_open(const struct adapter *adapter, int peer, uint32_t depth)
{
    const struct port *port = &adapter->port;
    struct connection connection = create(adapter, depth);
    struct address own, theirs;

    memset(&own, 0, sizeof own);
    own.port = port->address;
    own.qp_number = connection.qp->qp_num;
    swap_with(peer, &own, &theirs, sizeof own);
    modify(adapter, connection.qp,
           (struct ibv_qp_attr){.qp_state = IBV_QPS_INIT,
                                .pkey_index = port->pkey_index,
                                .port_num = port->number,
                                .qp_access_flags = IBV_ACCESS_REMOTE_WRITE},
           IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    modify(adapter, connection.qp,
           (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR,
                                .ah_attr = port_path_to(port, &theirs.port),
                                .path_mtu = (enum ibv_mtu)min_size(own.port.mtu, theirs.port.mtu),
                                .dest_qp_num = theirs.qp_number,
                                .min_rnr_timer = RNR_TIMER},
           IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    modify(adapter, connection.qp,
           (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS,
                                .timeout = (uint8_t)adapter->settings.verbs_timeout,
                                .retry_cnt = (uint8_t)adapter->settings.verbs_retries,
                                .rnr_retry = RNR_RETRY_FOR_EVER},
           IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
               IBV_QP_MAX_QP_RD_ATOMIC);
    swap_with(peer, &own, &theirs, sizeof own);
    return connection;
}

void connection_close(const struct adapter *adapter, const struct connection *connection)
{
    adapter->api.ibv_destroy_qp(connection->qp);
    adapter->api.ibv_destroy_cq(connection->cq);
}
