#include "transfer.h"

#include "base/heap.h"
#include "conn.h"
#include "region.h"

static struct ucx_transfer *transfer_of(struct transfer *opaque)
{
    return (struct ucx_transfer *)opaque;
}

struct transfer *transfers_prepare(struct conn *base, const struct transfer_plan *plan)
{
    struct ucx *ucx = conn_of(base)->ucx;
    struct ucx_transfer *transfer = slab_take(&ucx->transfers);

    if (!transfer)
        return NULL;
    *transfer = (struct ucx_transfer){ucx, conn_of(base), plan->owner,
                                      container_of(plan->region, const struct ucx_region, base),
                                      plan->bytes};
    transfer->pieces = plan->piece_count == 1
                           ? &transfer->only_piece
                           : heap_allocate(plan->piece_count, sizeof(struct piece));
    if (!transfer->pieces) {
        slab_give(&ucx->transfers, transfer);
        return NULL;
    }
    for (size_t i = 0; i < plan->piece_count; i++)
        transfer->pieces[i] = plan->next_piece(plan->pieces);
    return (struct transfer *)transfer;
}

void transfers_release(struct transfer *opaque)
{
    struct ucx_transfer *transfer = transfer_of(opaque);

    if (transfer->pieces != &transfer->only_piece)
        free(transfer->pieces);
    slab_give(&transfer->ucx->transfers, transfer);
}

static void count_down(struct ucx_transfer *transfer)
{
    if (--transfer->operations == 0)
        list_append(&transfer->ucx->completed, &transfer->in_completed);
}

static void on_operation_over(void *request, ucs_status_t status, void *subject)
{
    struct ucx_transfer *transfer = subject;

    end_operation(transfer->conn, request, status, "move a message");
    count_down(transfer);
}

/* `operations` ends up one too high; the caller counts down once it has added its own. */
static bool post(struct ucx_transfer *transfer, enum direction direction,
                 const struct remote_buffer *remote, size_t bytes)
{
    const struct ucp_api *api = &transfer->ucx->api;
    struct ucx_conn *conn = transfer->conn;
    ucp_request_param_t parameters = with_callback(on_operation_over, transfer);
    uint64_t address;
    ucp_rkey_h key;

    parameters.memory_type = transfer->region->type;
#if UCP_API_VERSION >= UCP_VERSION(1, 13)
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    parameters.memh = transfer->region->handle;
#endif
    transfer->operations = 1;
    transfer->needs_imm = direction == DIRECTION_PUT;
    if (!remote_region_find(conn, remote, &key, &address))
        return false;
    for (const struct piece *piece = transfer->pieces; bytes; piece++) {
        size_t length = min_size(piece->bytes, bytes);
        uint64_t at = address + piece->remote_offset;
        ucs_status_ptr_t result =
            direction == DIRECTION_PUT
                ? api->ucp_put_nbx(conn->ep, piece->start, length, at, key, &parameters)
                : api->ucp_get_nbx(conn->ep, piece->start, length, at, key, &parameters);

        transfer->operations += is_under_way(conn, result, "move a message");
        bytes -= length;
    }
    return !transfer->ucx->has_failed;
}

/*
 * The immediate waits for a flush. A fence would not do: it does not order an active message behind
 * a put, and where an endpoint has several UCP lanes it blocks until the peer answers.
 */
bool transfers_put(struct transfer *opaque, const struct remote_buffer *to, uint32_t imm)
{
    struct ucx_transfer *transfer = transfer_of(opaque);
    ucp_request_param_t parameters = with_callback(on_operation_over, transfer);

    transfer->imm = (struct am_header){transfer->conn->job_key, transfer->ucx->rank, imm};
    if (!post(transfer, DIRECTION_PUT, to, transfer->bytes))
        return false;
    ucs_status_ptr_t flush = transfer->ucx->api.ucp_ep_flush_nbx(transfer->conn->ep, &parameters);

    transfer->operations += is_under_way(transfer->conn, flush, "move a message");
    count_down(transfer);
    return true;
}

bool transfers_get(struct transfer *opaque, const struct remote_buffer *from, size_t bytes)
{
    if (!post(transfer_of(opaque), DIRECTION_GET, from, bytes))
        return false;
    count_down(transfer_of(opaque));
    return true;
}

int transfers_complete(struct ucx *ucx, struct event events[EVENTS_PER_POLL])
{
    int count = 0;

    /* A few events are left for packets. */
    while (count < EVENTS_PER_POLL / 2 && !list_is_empty(&ucx->completed) && !ucx->has_failed) {
        struct ucx_transfer *transfer =
            container_of(ucx->completed.next, struct ucx_transfer, in_completed);

        list_remove(&transfer->in_completed);
        if (transfer->needs_imm) {
            transfer->needs_imm = false;
            transfer->operations = send_am(transfer->conn, ID_IMM, &transfer->imm, 0,
                                           with_callback(on_operation_over, transfer));
        }
        if (!transfer->operations)
            events[count++] = (struct event){EVENT_TRANSFERRED, transfer->conn->base.rank,
                                             .owner = transfer->owner};
    }
    return count;
}
