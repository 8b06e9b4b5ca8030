#include "transfer.h"

#include "base/counters.h"
#include "base/heap.h"
#include "region.h"
#include "sending.h"

#include <arpa/inet.h>
#include <string.h>

/* An SGE's length has 32 bits, and some adapters take 2^31 for zero. */
#define REQUEST_BYTES_MAX ((size_t)1 << 30)

/*
 * InfiniBand may route a WRITE adaptively only if it has no immediate. So that of a long put goes
 * with the last packet's worth of data, which unlike an empty WRITE leaves no gap on the wire.
 */
#define ADAPTIVE_ROUTING_BYTES (8 * KIB)
#define TAIL_BYTES (4 * KIB)

struct request_limits {
    size_t bytes;
    size_t sges;
    size_t tail_bytes; /* at the end of the transfer, which begin a request */
};

static struct request_limits limits_for(const struct verbs_conn *conn,
                                        const struct transfer_plan *plan)
{
    const struct verbs *verbs = conn->verbs;
    size_t both_ports = min_size(verbs->port.address.max_message, conn->peer.port.max_message);
    bool is_put = plan->direction == DIRECTION_PUT;
    bool has_tail =
        is_put && !verbs->port.address.is_ethernet && plan->bytes > ADAPTIVE_ROUTING_BYTES;

    return (struct request_limits){
        min_size(both_ports, REQUEST_BYTES_MAX),
        is_put ? verbs->caps.sges : verbs->caps.read_sges,
        has_tail ? TAIL_BYTES : 0,
    };
}

/* Returns the space for the SGEs, or NULL. Each cut, at the length limit or the tail, adds one of
 * both. */
static struct ibv_sge *allocate_requests(struct transfer *transfer,
                                         const struct transfer_plan *plan,
                                         struct request_limits limits)
{
    size_t cuts =
        (plan->bytes > limits.bytes ? plan->bytes / limits.bytes : 0) + (limits.tail_bytes > 0);
    size_t sges = plan->piece_count + cuts;

    if (sges <= COUNT_OF(transfer->own_sges)) {
        transfer->requests = transfer->own_requests;
        return transfer->own_sges;
    }
    size_t requests = sges / limits.sges + cuts + plan->remote_block_count;

    transfer->requests =
        heap_allocate(1, requests * sizeof *transfer->requests + sges * sizeof(struct ibv_sge));
    return transfer->requests ? (void *)(transfer->requests + requests) : NULL;
}

/* Whatever else a READ or a WRITE uses is set when it is chained. */
static void begin_request(struct transfer_request *request, struct ibv_sge *sge,
                          uint64_t remote_offset)
{
    request->wr.sg_list = sge;
    request->wr.num_sge = 0;
    request->remote_offset = remote_offset;
    request->bytes = 0;
}

static void build_requests(struct transfer_request *request, struct ibv_sge *sge,
                           const struct transfer_plan *plan, struct request_limits limits)
{
    uint32_t local_key = container_of(plan->region, const struct verbs_region, base)->mr->lkey;
    size_t left = plan->bytes;

    for (size_t i = 0; i < plan->piece_count; i++) {
        struct piece piece = plan->next_piece(plan->pieces);

        if (i == 0)
            begin_request(request, sge, piece.remote_offset);
        while (piece.bytes) {
            if (request->bytes == limits.bytes || (size_t)request->wr.num_sge == limits.sges ||
                request->remote_offset + request->bytes != piece.remote_offset ||
                left == limits.tail_bytes)
                begin_request(++request, sge, piece.remote_offset);
            size_t bytes = min_size(piece.bytes, limits.bytes - request->bytes);

            if (left > limits.tail_bytes)
                bytes = min_size(bytes, left - limits.tail_bytes);
            left -= bytes;
            *sge++ = (struct ibv_sge){(uintptr_t)piece.start, (uint32_t)bytes, local_key};
            request->wr.num_sge++;
            request->bytes += bytes;
            piece = (struct piece){piece.start + bytes, piece.bytes - bytes,
                                   piece.remote_offset + bytes};
        }
    }
}

struct transfer *transfer_prepare(struct conn *base, const struct transfer_plan *plan)
{
    struct verbs_conn *conn = conn_of(base);
    struct request_limits limits = limits_for(conn, plan);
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
    transfer->ends_alone = plan->ends_alone;
    transfer->bytes = plan->bytes;
    transfer->request_bytes_max = limits.bytes;
    transfer->imm = 0;
    transfer->shortened = NULL;
    build_requests(transfer->requests, sges, plan, limits);
    return transfer;
}

void transfer_release(struct transfer *transfer)
{
    if (transfer->requests != transfer->own_requests)
        free(transfer->requests);
    slab_give(&transfer->verbs->transfers, transfer);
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

static void lengthen(struct transfer *transfer)
{
    struct ibv_send_wr *shortened = transfer->shortened;

    if (!shortened)
        return;
    shortened->sg_list[shortened->num_sge - 1].length = transfer->whole_sge_length;
    shortened->num_sge = transfer->whole_sge_count;
    transfer->shortened = NULL;
}

static void chain_next_request(struct verbs_conn *conn, struct transfer *transfer,
                               enum ibv_wr_opcode opcode)
{
    struct transfer_request *request = transfer->next_request++;
    struct ibv_send_wr *wr = &request->wr;
    size_t bytes = min_size(request->bytes, transfer->left);

    if (conn->first)
        sending_post_ahead(conn);
    if (bytes < request->bytes)
        shorten(transfer, wr, bytes);
    wr->opcode = opcode;
    wr->send_flags = 0;
    wr->imm_data = htonl(transfer->imm);
    wr->wr.rdma.remote_addr = transfer->remote_address + request->remote_offset;
    wr->wr.rdma.rkey = transfer->remote_key;
    chain_append(conn, wr);
    conn->backlog += bytes;
    conn->chained_bytes += bytes;
    if ((transfer->left -= bytes))
        return;
    transfer->last_serial = conn->posted;
    conn->needs_completion = true;
    list_remove(&transfer->node);
    list_append(&conn->posted_transfers, &transfer->node);
    if (unlikely(transfer->ends_alone))
        sending_post(conn);
}

static struct transfer *first_of(const struct list *transfers)
{
    return container_of(transfers->next, struct transfer, node);
}

static bool chain_read(struct verbs_conn *conn)
{
    if (list_is_empty(&conn->pending_gets))
        return false;
    chain_next_request(conn->carrier, first_of(&conn->pending_gets), IBV_WR_RDMA_READ);
    conn->read_lead += conn->read_lead < conn->read_lead_max;
    return true;
}

/* False also if it has to wait for a credit: an immediate takes a receive slot. */
static bool chain_write(struct verbs_conn *conn)
{
    if (list_is_empty(&conn->pending_puts))
        return false;
    struct transfer *put = first_of(&conn->pending_puts);
    bool is_last = put->next_request->bytes == put->left;

    if (is_last && (conn->credits <= 0 || !gate_pass_immediate(conn->gate)))
        return false;
    conn->credits -= is_last;
    chain_next_request(conn->carrier, put,
                       is_last ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE);
    conn->read_lead -= conn->read_lead > 0;
    return true;
}

/* The first request need not wait for the flush. One credit may be promised to an open packet. */
static void start_idle_link(struct verbs_conn *conn)
{
    if (conn->credits > 1 && conn_has_queue_room(conn->carrier) &&
        (chain_read(conn) || chain_write(conn)) && conn->carrier->first)
        sending_post(conn->carrier);
}

static ALWAYS_INLINE void enqueue(struct verbs_conn *conn, struct transfer *transfer)
{
    if (unlikely(conn->state != CONN_UP || !gate_begin_transfer(conn->gate))) {
        conn_want(conn);
        list_append(&conn->held_transfers, &transfer->node);
        return;
    }
    /* All requests of a transfer must be in one queue, for its last to vouch for the others. */
    if (conn->bulk && conn->bulk->state == CONN_UP && !conn_has_pending_transfers(conn))
        conn->carrier = conn->bulk;
    list_append(transfer->direction == DIRECTION_PUT ? &conn->pending_puts : &conn->pending_gets,
                &transfer->node);
}

void transfers_resume(struct verbs_conn *conn)
{
    while (!list_is_empty(&conn->held_transfers) && !gate_is_shut(conn->gate)) {
        struct transfer *transfer = first_of(&conn->held_transfers);

        list_remove(&transfer->node);
        enqueue(conn, transfer);
    }
}

static void withdraw(struct transfer *transfer)
{
    lengthen(transfer);
    transfer->next_request = transfer->requests;
    transfer->left = transfer->length;
    list_remove(&transfer->node);
    list_append(&transfer->conn->held_transfers, &transfer->node);
}

static void withdraw_posted_gets(struct verbs_conn *carrier)
{
    list_for_each_safe(node, &carrier->posted_transfers) {
        struct transfer *transfer = container_of(node, struct transfer, node);

        if (transfer->direction == DIRECTION_GET)
            withdraw(transfer);
    }
}

/* Both buffers are still the transfer's, so to move some of its bytes twice does no harm. */
void transfers_withdraw(struct verbs_conn *conn)
{
    withdraw_posted_gets(conn);
    withdraw_posted_gets(conn->carrier);
    while (!list_is_empty(&conn->pending_gets))
        withdraw(first_of(&conn->pending_gets));
    while (!list_is_empty(&conn->pending_puts))
        withdraw(first_of(&conn->pending_puts));
}

static bool post(struct transfer *transfer, const struct remote_buffer *remote, size_t bytes)
{
    struct verbs_conn *conn = transfer->conn;
    struct region_key key;

    if (unlikely(remote->key_bytes != sizeof key || !bytes))
        return errmsg_set(&transfer->verbs->base.err, "the peer sent a malformed key");
    memcpy(&key, remote->key, sizeof key);
    transfer->remote_address = key.start + remote->offset;
    transfer->remote_key = key.remote_key;
    transfer->next_request = transfer->requests;
    transfer->length = transfer->left = bytes;
    counter_add(COUNTER_SPLIT_MESSAGES, bytes > transfer->request_bytes_max);
    enqueue(conn, transfer);
    if (conn->carrier != conn && !conn->carrier->backlog)
        start_idle_link(conn);
    return true;
}

bool transfer_put(struct transfer *transfer, const struct remote_buffer *to, uint32_t imm)
{
    transfer->imm = imm;
    return post(transfer, to, transfer->bytes);
}

bool transfer_get(struct transfer *transfer, const struct remote_buffer *from, size_t bytes)
{
    lengthen(transfer);
    return post(transfer, from, bytes);
}

/*
 * READs go first, since they use the other direction of the link. But one that exceeds the limit of
 * outstanding READs holds up all behind it, so after a lead they take turns with the WRITEs.
 */
void transfers_chain(struct verbs_conn *conn)
{
    if (!conn->carrier->backlog)
        conn->read_lead = 0;
    while (conn_has_queue_room(conn->carrier) &&
           ((conn->read_lead < conn->read_lead_max && chain_read(conn)) || chain_write(conn) ||
            chain_read(conn)))
        continue;
}

void transfers_retire(struct verbs_conn *conn, uint32_t serial)
{
    list_for_each_safe(node, &conn->posted_transfers) {
        const struct transfer *transfer = container_of(node, struct transfer, node);

        if (serial_before(serial, transfer->last_serial))
            return;
        conn->backlog -= transfer->length;
        if (transfer->direction == DIRECTION_GET)
            gate_end_transfer(conn->owner->gate);
        list_remove(node);
        list_append(&conn->verbs->finished_transfers, node);
    }
}
