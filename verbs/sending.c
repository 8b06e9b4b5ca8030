#include "sending.h"

#include "base/counters.h"
#include "diagnosis.h"
#include "queues.h"
#include "transfer.h"

#include <arpa/inet.h>

/* So many doorbells take as long as the adapter needs to fetch and forward one longer packet. */
enum { INLINE_PACKETS_MAX = 8 };

/* The adapter learns of a chain only when the provider has written all of it. */
enum { CHAIN_MAX = 16 };

/* Whether a packet may be sent, which it then must be. */
static ALWAYS_INLINE bool take_turn(struct verbs_conn *conn)
{
    bool has_room = conn->credits > 0 && conn_has_queue_room(conn);

    if (likely(has_room && conn->state == CONN_UP && gate_pass(conn->gate)))
        return true;
    if (has_room || conn->state == CONN_CLOSED || gate_is_shut(conn->gate))
        conn_want(conn);
    return false;
}

/* Short packets are on the wire while the next are filled, but each of them costs a credit. */
static inline size_t room_for(const struct verbs_conn *conn, size_t bytes)
{
    const struct verbs *verbs = conn->verbs;

    if (conn->credits <= CREDITS_MAX / 4)
        return PACKET_BYTES;
    if (bytes <= verbs->caps.inline_bytes && conn->inline_packets < INLINE_PACKETS_MAX)
        return verbs->caps.inline_bytes;
    return max_size(bytes, verbs->thresholds.batch_bytes);
}

void *sending_reserve(struct conn *base, size_t bytes, size_t *room)
{
    struct verbs_conn *conn = conn_of(base);
    struct send_slot *slot = conn->verbs->free_slots;

    if (unlikely(!slot || !take_turn(conn)))
        return NULL;
    conn->verbs->free_slots = slot->next;
    conn->reserved = slot;
    if (conn->first)
        sending_post_ahead(conn);
    *room = room_for(conn, bytes);
    return (void *)(uintptr_t)slot->sges[0].addr;
}

/* The immediate of every SEND is the number of credits that it returns. */
static inline void return_credits(struct verbs_conn *conn, struct ibv_send_wr *request)
{
    request->imm_data = htonl(conn->credits_to_return);
    conn->credits_to_return = 0;
}

static ALWAYS_INLINE void chain_slot(struct verbs_conn *conn, size_t bytes, int sge_count)
{
    struct send_slot *slot = conn->reserved;

    assert(conn->credits > 0 && bytes <= PACKET_BYTES);
    conn->credits--;
    slot->sges[0].length = (uint32_t)bytes;
    slot->request.num_sge = sge_count;
    return_credits(conn, &slot->request);
    chain_append(conn, &slot->request);
    if (sge_count == 1 && bytes <= conn->verbs->caps.inline_bytes) {
        slot->request.send_flags = IBV_SEND_INLINE;
        slot->next = conn->inlined;
        conn->inlined = slot;
        conn->inline_packets++;
    } else {
        slot->request.send_flags = 0;
        slot->next = NULL;
        *(conn->in_flight ? &conn->last_in_flight->next : &conn->in_flight) = slot;
        conn->last_in_flight = slot;
        conn->needs_completion = true;
    }
}

void sending_commit(struct conn *base, size_t bytes)
{
    chain_slot(conn_of(base), bytes, 1);
}

bool sending_zcopy(struct transfer *transfer, struct packet_head head)
{
    struct verbs_conn *conn = transfer->conn;
    size_t room;
    struct packet_head *slot_head =
        conn->verbs->caps.sges > 1 ? sending_reserve(&conn->base, sizeof head, &room) : NULL;

    assert(transfer->bytes <= PACKET_PAYLOAD && transfer->own_sges[0].length == transfer->bytes);
    if (unlikely(!slot_head))
        return false;
    *slot_head = head;
    conn->reserved->sges[1] = transfer->own_sges[0];
    chain_slot(conn, sizeof head, 2);
    conn->backlog += transfer->length = transfer->bytes;
    conn->chained_bytes += transfer->bytes;
    transfer->last_serial = conn->posted;
    list_append(&conn->posted_transfers, &transfer->node);
    return true;
}

static inline void free_slot(struct verbs *verbs, struct send_slot *slot)
{
    slot->next = verbs->free_slots;
    verbs->free_slots = slot;
}

/* Signals at least every half queue, so a completion always comes to free a full one. */
static inline bool is_due_for_completion(const struct verbs_conn *conn)
{
    return 2 * (conn->posted - conn->signaled) >= conn->verbs->caps.depth;
}

static COLD NOINLINE bool post_has_failed(struct verbs_conn *conn, int error)
{
    conn->verbs->base.err_rank = conn->base.rank;
    return diagnose_call(conn->verbs, "post a send", error);
}

void sending_prepare(struct verbs_conn *conn)
{
    struct short_send_request *wr = &conn->short_send;

    wr->request = (struct ibv_send_wr){.sg_list = wr->sges, .opcode = IBV_WR_SEND_WITH_IMM};
    wr->sges[0] = (struct ibv_sge){(uintptr_t)&wr->head, sizeof wr->head, 0};
}

enum send_status sending_short(struct conn *base, struct packet_head head, const void *body,
                               size_t bytes)
{
    struct verbs_conn *conn = conn_of(base);
    struct short_send_request *wr = &conn->short_send;
    struct ibv_send_wr *rejected;

    assert(!conn->first && sizeof head + bytes <= conn->verbs->caps.inline_bytes);
    if (unlikely(!take_turn(conn)))
        return SEND_AGAIN;
    conn->credits--;
    wr->head.words[0] = head.words[0];
    wr->head.words[1] = head.words[1];
    wr->sges[1].addr = (uintptr_t)body;
    wr->sges[1].length = (uint32_t)bytes;
    wr->request.num_sge = bytes ? 2 : 1;
    wr->request.wr_id = conn->work_id + ++conn->posted;
    wr->request.send_flags = IBV_SEND_INLINE;
    if (unlikely(is_due_for_completion(conn))) {
        wr->request.send_flags |= IBV_SEND_SIGNALED;
        conn->signaled = conn->posted;
    }
    return_credits(conn, &wr->request);
    counter_add(COUNTER_WORK_REQUESTS, 1);
    counter_add(COUNTER_DOORBELLS, 1);
    int error = ibv_post_send(conn->qp, &wr->request, &rejected);

    return likely(!error) || post_has_failed(conn, error) ? SEND_DONE : SEND_FAILED;
}

static inline uint32_t chain_length(const struct verbs_conn *conn)
{
    return conn->posted - (uint32_t)conn->first->wr_id + 1;
}

/* Only the last request of a flush asks for a completion, and only if something waits for one. */
static inline bool post_chain(struct verbs_conn *conn, bool is_last)
{
    struct verbs *verbs = conn->verbs;
    struct ibv_send_wr *rejected;

    if ((is_last && conn->needs_completion) || is_due_for_completion(conn)) {
        conn->last->send_flags |= IBV_SEND_SIGNALED;
        conn->signaled = conn->posted;
        conn->needs_completion = false;
    }
    conn->last->next = NULL;
    counter_add(COUNTER_WORK_REQUESTS, chain_length(conn));
    counter_add(COUNTER_DOORBELLS, 1);
    int error = ibv_post_send(conn->qp, conn->first, &rejected);

    conn->first = NULL;
    conn->chained_bytes = 0;
    while (conn->inlined) {
        struct send_slot *slot = conn->inlined;

        conn->inlined = slot->next;
        free_slot(verbs, slot);
    }
    return likely(!error) || post_has_failed(conn, error);
}

void sending_post(struct verbs_conn *conn)
{
    conn->owner->has_failed |= !post_chain(conn, true);
}

/*
 * An adapter is handed a lone request with the doorbell, but has to fetch a chain. So requests go
 * one by one until it has enough to send while it fetches the rest.
 */
void sending_post_ahead(struct verbs_conn *conn)
{
    if (conn->backlog - conn->chained_bytes < conn->verbs->thresholds.backlog_bytes ||
        chain_length(conn) == CHAIN_MAX)
        conn->owner->has_failed |= !post_chain(conn, false);
}

/* Alone, since some Broadcom providers give an empty request the length of the one before it. */
static struct ibv_send_wr *chain_empty_packet(struct verbs_conn *conn)
{
    if (conn->first)
        conn->owner->has_failed |= !post_chain(conn, false);
    conn->empty_request = (struct ibv_send_wr){.opcode = IBV_WR_SEND_WITH_IMM};
    conn->empty_packets++;
    chain_append(conn, &conn->empty_request);
    return &conn->empty_request;
}

/* A yield must not overtake an immediate on the bulk connection. */
static void chain_control(struct verbs_conn *conn)
{
    if ((conn->recalled_credits && conn->carrier->backlog) || !take_turn(conn))
        return;
    chain_empty_packet(conn)->imm_data = htonl(conn->control);
    conn->credits -= 1 + conn->recalled_credits;
    conn->recalled_credits = 0;
    conn->control = 0;
}

static NOINLINE void chain_pending(struct verbs_conn *conn)
{
    if (conn->state < CONN_UP || !conn->has_been_up)
        return;
    /* Credits first: the peer's progress must not wait for our long transfers. */
    if (conn_must_return_credits(conn) && conn_has_queue_room(conn) && gate_pass(conn->gate))
        return_credits(conn, chain_empty_packet(conn));
    if (unlikely(conn->control))
        chain_control(conn);
    if (conn->carrier == conn) {
        transfers_chain(conn);
        return;
    }
    if (conn->first)
        sending_post(conn);
    transfers_chain(conn);
    if (conn->carrier->first)
        sending_post(conn->carrier);
}

static inline bool has_pending(const struct verbs_conn *conn)
{
    return conn_has_pending_transfers(conn) || conn->control || conn_must_return_credits(conn);
}

bool sending_flush(struct conn *base)
{
    struct verbs_conn *conn = conn_of(base);

    if (unlikely(has_pending(conn)))
        chain_pending(conn);
    conn->inline_packets = 0;
    return (!conn->first || post_chain(conn, true)) && likely(!conn->has_failed);
}

void sending_retire(struct verbs_conn *conn, uint32_t serial)
{
    conn->retired = serial;
    conn->base.is_pinging &= serial_before(serial, conn->ping_serial);
    while (conn->in_flight && !serial_before(serial, (uint32_t)conn->in_flight->request.wr_id)) {
        struct send_slot *slot = conn->in_flight;

        conn->in_flight = slot->next;
        free_slot(conn->verbs, slot);
    }
    transfers_retire(conn, serial);
    if (has_pending(conn->owner))
        conn_schedule_flush(conn->owner);
}

bool sending_probe(struct verbs_conn *conn)
{
    /* Also behind requests that are still out: the doorbell wakes a queue that has stalled. */
    if (conn->state < CONN_UP || !conn_has_queue_room(conn) || gate_is_closed(conn->owner->gate))
        return true;
    /* A WRITE of no bytes needs no key and takes no receive slot. */
    conn->empty_request = (struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE};
    conn->needs_completion = true;
    chain_append(conn, &conn->empty_request);
    return post_chain(conn, true);
}

bool sending_ping(struct conn *base)
{
    struct verbs_conn *conn = conn_of(base);

    if (conn->state != CONN_UP || !conn_has_queue_room(conn) || conn->backlog ||
        conn->carrier->backlog || gate_is_shut(conn->gate))
        return true;
    base->is_pinging = true;
    conn->ping_serial = conn->posted + 1;
    return sending_probe(conn);
}
