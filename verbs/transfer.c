#include "transfer.h"

#include "base/counters.h"
#include "base/heap.h"
#include "region.h"
#include "sending.h"

#include <arpa/inet.h>
#include <string.h>

/* An SGE's length has 32 bits, and some adapters take 2^31 for zero. */
#define REQUEST_BYTES_MAX ((size_t)1 << 30)

struct request_limits {
    size_t bytes;
    size_t sges;
};

static struct request_limits limits_for(const struct verbs_conn *conn, enum direction direction)
{
    const struct verbs *verbs = conn->verbs;
    size_t both_ports = min_size(verbs->port.address.max_message, conn->peer.port.max_message);

    return (struct request_limits){
        min_size(both_ports, REQUEST_BYTES_MAX),
        direction == DIRECTION_PUT ? verbs->caps.sges : verbs->caps.read_sges,
    };
}

/* Returns the space for the SGEs, or NULL. Each cut at the length limit adds one of both. */
static struct ibv_sge *allocate_requests(struct transfer *transfer,
                                         const struct transfer_plan *plan,
                                         struct request_limits limits)
{
    size_t cuts = (plan->bytes - 1) / limits.bytes;
    size_t sges = plan->sge_count + cuts;
    size_t requests = sges / limits.sges + cuts + 1;

    if (sges == 1) {
        transfer->requests = &transfer->only_request;
        return &transfer->only_sge;
    }
    transfer->requests =
        heap_allocate(1, requests * sizeof(struct ibv_send_wr) + sges * sizeof(struct ibv_sge));
    return transfer->requests ? (void *)(transfer->requests + requests) : NULL;
}

static void build_requests(struct ibv_send_wr *request, struct ibv_sge *sge,
                           const struct transfer_plan *plan, struct request_limits limits)
{
    uint32_t local_key = container_of(plan->region, const struct verbs_region, base)->mr->lkey;
    size_t request_bytes = 0;

    *request = (struct ibv_send_wr){.sg_list = sge};
    for (size_t i = 0; i < plan->sge_count; i++) {
        size_t left;
        uintptr_t address = (uintptr_t)plan->next_sge(plan->sges, &left);

        while (left) {
            if (request_bytes == limits.bytes || (size_t)request->num_sge == limits.sges) {
                *++request = (struct ibv_send_wr){.sg_list = sge};
                request_bytes = 0;
            }
            size_t bytes = min_size(left, limits.bytes - request_bytes);

            *sge++ = (struct ibv_sge){address, (uint32_t)bytes, local_key};
            request->num_sge++;
            request_bytes += bytes;
            address += bytes;
            left -= bytes;
        }
    }
}

struct transfer *transfer_prepare(struct conn *base, const struct transfer_plan *plan)
{
    struct verbs_conn *conn = conn_of(base);
    struct request_limits limits = limits_for(conn, plan->direction);
    struct transfer *transfer = slab_take(&conn->verbs->transfers);

    if (!transfer)
        return NULL;
    struct ibv_sge *sges = allocate_requests(transfer, plan, limits);

    if (!sges) {
        slab_give(&conn->verbs->transfers, transfer);
        return NULL;
    }
    transfer->verbs = conn->verbs;
    transfer->conn = conn;
    transfer->owner = plan->owner;
    transfer->direction = plan->direction;
    transfer->bytes = plan->bytes;
    transfer->request_bytes_max = limits.bytes;
    transfer->shortened = NULL;
    build_requests(transfer->requests, sges, plan, limits);
    return transfer;
}

void transfer_release(struct transfer *transfer)
{
    if (transfer->requests != &transfer->only_request)
        free(transfer->requests);
    slab_give(&transfer->verbs->transfers, transfer);
}

static bool post(struct transfer *transfer, const struct remote_buffer *remote, size_t bytes)
{
    struct region_key key;

    if (unlikely(remote->key_bytes != sizeof key || !bytes))
        return errmsg_set(&transfer->verbs->base.err, "the peer sent a malformed key");
    memcpy(&key, remote->key, sizeof key);
    transfer->remote_address = key.start + remote->offset;
    transfer->remote_key = key.remote_key;
    transfer->next_request = transfer->requests;
    transfer->left = bytes;
    counter_add(COUNTER_SPLIT_MESSAGES, bytes > transfer->request_bytes_max);
    list_append(&transfer->conn->pending_transfers, &transfer->node);
    return true;
}

bool transfer_put(struct transfer *transfer, const struct remote_buffer *to, uint32_t imm)
{
    transfer->imm = imm;
    return post(transfer, to, transfer->bytes);
}

bool transfer_get(struct transfer *transfer, const struct remote_buffer *from, size_t bytes)
{
    struct ibv_send_wr *shortened = transfer->shortened;

    if (shortened) {
        shortened->sg_list[shortened->num_sge - 1].length = transfer->whole_sge_length;
        shortened->num_sge = transfer->whole_sge_count;
        transfer->shortened = NULL;
    }
    return post(transfer, from, bytes);
}

static size_t request_length(const struct ibv_send_wr *request)
{
    size_t bytes = 0;

    for (int i = 0; i < request->num_sge; i++)
        bytes += request->sg_list[i].length;
    return bytes;
}

static void shorten(struct transfer *transfer, struct ibv_send_wr *request, size_t bytes)
{
    struct ibv_sge *last = request->sg_list;

    for (; last->length < bytes; last++)
        bytes -= last->length;
    transfer->shortened = request;
    transfer->whole_sge_count = request->num_sge;
    transfer->whole_sge_length = last->length;
    request->num_sge = (int)(last - request->sg_list) + 1;
    last->length = (uint32_t)bytes;
}

/* False if it has to wait for a credit: a WRITE with an immediate takes a receive slot. */
static bool chain_next_request(struct verbs_conn *conn, struct transfer *transfer)
{
    struct ibv_send_wr *request = transfer->next_request;
    size_t bytes = request_length(request);

    if (transfer->direction == DIRECTION_GET) {
        request->opcode = IBV_WR_RDMA_READ;
        if (bytes > transfer->left) {
            bytes = transfer->left;
            shorten(transfer, request, bytes);
        }
    } else if (bytes < transfer->left) {
        request->opcode = IBV_WR_RDMA_WRITE;
    } else if (conn->credits) {
        conn->credits--;
        request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
        request->imm_data = htonl(transfer->imm);
    } else {
        return false;
    }
    request->send_flags = 0;
    request->wr.rdma.remote_addr = transfer->remote_address;
    request->wr.rdma.rkey = transfer->remote_key;
    chain_append(conn, request);
    transfer->next_request++;
    transfer->remote_address += bytes;
    transfer->left -= bytes;
    return true;
}

void transfers_chain(struct verbs_conn *conn)
{
    while (!list_is_empty(&conn->pending_transfers) && conn_has_queue_room(conn)) {
        struct transfer *transfer =
            container_of(conn->pending_transfers.next, struct transfer, node);

        if (!chain_next_request(conn, transfer))
            return;
        if (transfer->left)
            continue;
        transfer->last_serial = conn->posted;
        conn->needs_completion = true;
        list_remove(&transfer->node);
        list_append(&conn->posted_transfers, &transfer->node);
    }
}

void transfers_retire(struct verbs_conn *conn, uint32_t serial)
{
    list_for_each_safe(node, &conn->posted_transfers) {
        if (serial_before(serial, container_of(node, struct transfer, node)->last_serial))
            return;
        list_remove(node);
        list_append(&conn->verbs->finished_transfers, node);
    }
}
