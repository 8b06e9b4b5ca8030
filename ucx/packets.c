/*
 * There are no credits. UCX is polled only when all that it has delivered is consumed, so its own
 * flow control holds back the sender, which then leaves only a few packets with it.
 */
#include "packets.h"

#include "base/log.h"
#include "conn.h"

#include <string.h>

enum { SENDING_MAX = 16 };

_Static_assert(offsetof(struct bounce_buffer, packet) ==
                   offsetof(struct bounce_buffer, header) + sizeof(struct am_header),
               "they are sent as one");

void *packets_reserve(struct conn *base, UNUSED size_t bytes, size_t *room)
{
    struct ucx_conn *conn = conn_of(base);

    if (unlikely(conn->sending == SENDING_MAX))
        return NULL;
    if (unlikely(!(conn->reserved = slab_take(&conn->ucx->bounces)))) {
        note_failure(conn->ucx, base->rank, "send", UCS_ERR_NO_MEMORY);
        return NULL;
    }
    *room = PACKET_BYTES;
    return conn->reserved->packet;
}

static void on_sent(void *request, ucs_status_t status, void *subject)
{
    struct bounce_buffer *bounce = subject;

    end_operation(bounce->conn, request, status, "send");
    bounce->conn->sending--;
    slab_give(&bounce->conn->ucx->bounces, bounce);
}

void packets_commit(struct conn *base, size_t bytes)
{
    struct ucx_conn *conn = conn_of(base);
    struct bounce_buffer *bounce = conn->reserved;

    assert(bytes <= PACKET_BYTES && conn->sending < SENDING_MAX);
    bounce->conn = conn;
    bounce->header = (struct am_header){conn->job_key, conn->ucx->rank, conn->next_out++};
    if (send_am(conn, ID_PACKET, &bounce->header, bytes, with_callback(on_sent, bounce)))
        conn->sending++;
    else
        slab_give(&conn->ucx->bounces, bounce);
}

/* A copy, since UCX's data is neither aligned nor, unless it says so, valid after the callback. */
static struct bounce_buffer *copy_in(struct ucx *ucx, enum event_type type, const void *data,
                                     size_t length, const ucp_am_recv_param_t *how)
{
    struct am_header header = {.rank = -1};

    if (likely(length >= sizeof header && !(how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)))
        memcpy(&header, data, sizeof header);
    if (unlikely(header.job_key != ucx->address->job_key)) {
        log_detail(1, "UCX has delivered a message from another job, which is ignored");
        return NULL;
    }
    if (unlikely(header.rank < 0 || header.rank >= ucx->size ||
                 length > sizeof header + PACKET_BYTES)) {
        note_failure(ucx, -1, "receive", UCS_ERR_INVALID_PARAM);
        return NULL;
    }
    struct ucx_conn *conn = conn_to(ucx, header.rank);
    struct bounce_buffer *bounce = conn ? slab_take(&ucx->bounces) : NULL;

    if (unlikely(!bounce)) {
        note_failure(ucx, header.rank, "receive", UCS_ERR_NO_MEMORY);
        return NULL;
    }
    bounce->conn = conn;
    bounce->type = type;
    bounce->header = header;
    bounce->bytes = length - sizeof header;
    memcpy(bounce->packet, (const char *)data + sizeof header, bounce->bytes);
    return bounce;
}

static void put_in_order(struct ucx_conn *conn, struct bounce_buffer *bounce)
{
    struct list *place = conn->out_of_order.previous;

    while (place != &conn->out_of_order &&
           serial_before(bounce->header.number,
                         container_of(place, struct bounce_buffer, node)->header.number))
        place = place->previous;
    list_insert_after(place, &bounce->node);
    list_for_each_safe(node, &conn->out_of_order) {
        if (container_of(node, struct bounce_buffer, node)->header.number != conn->next_in)
            break;
        conn->next_in++;
        list_remove(node);
        list_append(&conn->ucx->arrived, node);
    }
}

static ucs_status_t on_packet(void *ucx, UNUSED const void *header, UNUSED size_t header_length,
                              void *data, size_t length, const ucp_am_recv_param_t *how)
{
    struct bounce_buffer *bounce = copy_in(ucx, EVENT_PACKET, data, length, how);

    if (likely(bounce))
        put_in_order(bounce->conn, bounce);
    return UCS_OK;
}

static ucs_status_t on_imm(void *ucx, UNUSED const void *header, UNUSED size_t header_length,
                           void *data, size_t length, const ucp_am_recv_param_t *how)
{
    struct bounce_buffer *bounce = copy_in(ucx, EVENT_IMMEDIATE, data, length, how);

    if (likely(bounce))
        list_append(&bounce->conn->ucx->arrived, &bounce->node);
    return UCS_OK;
}

static ucs_status_t listen_for(struct ucx *ucx, enum am_id id, ucp_am_recv_callback_t callback)
{
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = callback,
        .arg = ucx,
    };

    return ucx->api.ucp_worker_set_am_recv_handler(ucx->worker, &handler);
}

ucs_status_t packets_listen(struct ucx *ucx)
{
    ucs_status_t status = listen_for(ucx, ID_PACKET, on_packet);

    return status == UCS_OK ? listen_for(ucx, ID_IMM, on_imm) : status;
}

void packets_release(struct ucx *ucx)
{
    list_for_each_safe(node, &ucx->delivered)
        slab_give(&ucx->bounces, container_of(node, struct bounce_buffer, node));
    list_init(&ucx->delivered);
}

int packets_deliver(struct ucx *ucx, struct event events[EVENTS_PER_POLL], int count)
{
    for (; count < EVENTS_PER_POLL && !list_is_empty(&ucx->arrived); count++) {
        struct bounce_buffer *bounce = container_of(ucx->arrived.next, struct bounce_buffer, node);

        list_remove(&bounce->node);
        list_append(&ucx->delivered, &bounce->node);
        events[count] = (struct event){bounce->type, bounce->header.rank,
                                       .packet = {bounce->packet, bounce->bytes}};
        if (bounce->type == EVENT_IMMEDIATE)
            events[count].imm = bounce->header.number;
    }
    return count;
}
