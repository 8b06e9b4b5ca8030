/*
 * There are no credits. UCX is polled only when all that it has delivered is consumed, so its own
 * flow control holds back the sender, which then leaves only a few packets with it.
 */
#include "packets.h"

#include "base/log.h"
#include "conn.h"

#include <string.h>

enum { SENDING_MAX = 16 };

_Static_assert(offsetof(struct parcel, packet) ==
                   offsetof(struct parcel, envelope) + sizeof(struct envelope),
               "they are sent as one");

void *packets_reserve(struct conn *base, size_t bytes, size_t *room)
{
    struct ucx_conn *conn = conn_of(base);

    (void)bytes;
    if (unlikely(conn->sending == SENDING_MAX))
        return NULL;
    if (unlikely(!(conn->reserved = slab_take(&conn->ucx->parcels)))) {
        note_failure(conn->ucx, base->rank, "send", UCS_ERR_NO_MEMORY);
        return NULL;
    }
    *room = PACKET_BYTES;
    return conn->reserved->packet;
}

static void on_sent(void *request, ucs_status_t status, void *subject)
{
    struct parcel *parcel = subject;

    end_operation(parcel->conn, request, status, "send");
    parcel->conn->sending--;
    slab_give(&parcel->conn->ucx->parcels, parcel);
}

void packets_commit(struct conn *base, size_t bytes)
{
    struct ucx_conn *conn = conn_of(base);
    struct parcel *parcel = conn->reserved;

    parcel->conn = conn;
    parcel->envelope = (struct envelope){conn->secret, conn->ucx->rank, conn->next_out++};
    if (send_envelope(conn, ID_PACKET, &parcel->envelope, bytes, with_callback(on_sent, parcel)))
        conn->sending++;
    else
        slab_give(&conn->ucx->parcels, parcel);
}

/* A copy, since UCX's data is neither aligned nor, unless it says so, valid after the callback. */
static struct parcel *take_in(struct ucx *ucx, enum event_type type, const void *data,
                              size_t length, const ucp_am_recv_param_t *how)
{
    struct envelope envelope = {.rank = -1};

    if (likely(length >= sizeof envelope && !(how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)))
        memcpy(&envelope, data, sizeof envelope);
    if (unlikely(envelope.secret != ucx->address->secret)) {
        log_detail(1, "UCX has delivered a message from another job, which is ignored");
        return NULL;
    }
    if (unlikely(envelope.rank < 0 || envelope.rank >= ucx->size ||
                 length > sizeof envelope + PACKET_BYTES)) {
        note_failure(ucx, -1, "receive", UCS_ERR_INVALID_PARAM);
        return NULL;
    }
    struct ucx_conn *conn = conn_to(ucx, envelope.rank);
    struct parcel *parcel = conn ? slab_take(&ucx->parcels) : NULL;

    if (unlikely(!parcel)) {
        note_failure(ucx, envelope.rank, "receive", UCS_ERR_NO_MEMORY);
        return NULL;
    }
    parcel->conn = conn;
    parcel->type = type;
    parcel->envelope = envelope;
    parcel->bytes = length - sizeof envelope;
    memcpy(parcel->packet, (const char *)data + sizeof envelope, parcel->bytes);
    return parcel;
}

static void put_in_order(struct ucx_conn *conn, struct parcel *parcel)
{
    struct list *place = conn->early.previous;

    while (place != &conn->early &&
           serial_before(parcel->envelope.number,
                         container_of(place, struct parcel, node)->envelope.number))
        place = place->previous;
    list_insert_after(place, &parcel->node);
    list_for_each_safe(node, &conn->early) {
        if (container_of(node, struct parcel, node)->envelope.number != conn->next_in)
            break;
        conn->next_in++;
        list_remove(node);
        list_append(&conn->ucx->arrived, node);
    }
}

static ucs_status_t on_packet(void *ucx, UNUSED const void *header, UNUSED size_t header_length,
                              void *data, size_t length, const ucp_am_recv_param_t *how)
{
    struct parcel *parcel = take_in(ucx, EVENT_PACKET, data, length, how);

    if (likely(parcel))
        put_in_order(parcel->conn, parcel);
    return UCS_OK;
}

static ucs_status_t on_imm(void *ucx, UNUSED const void *header, UNUSED size_t header_length,
                           void *data, size_t length, const ucp_am_recv_param_t *how)
{
    struct parcel *parcel = take_in(ucx, EVENT_IMMEDIATE, data, length, how);

    if (likely(parcel))
        list_append(&parcel->conn->ucx->arrived, &parcel->node);
    return UCS_OK;
}

static ucs_status_t listen_for(struct ucx *ucx, enum message_id id, ucp_am_recv_callback_t callback)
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
        slab_give(&ucx->parcels, container_of(node, struct parcel, node));
    list_init(&ucx->delivered);
}

int packets_deliver(struct ucx *ucx, struct event events[EVENTS_PER_POLL], int count)
{
    for (; count < EVENTS_PER_POLL && !list_is_empty(&ucx->arrived); count++) {
        struct parcel *parcel = container_of(ucx->arrived.next, struct parcel, node);

        list_remove(&parcel->node);
        list_append(&ucx->delivered, &parcel->node);
        events[count] = (struct event){parcel->type, parcel->envelope.rank,
                                       .packet = {parcel->packet, parcel->bytes}};
        if (parcel->type == EVENT_IMMEDIATE)
            events[count].imm = parcel->envelope.number;
    }
    return count;
}
