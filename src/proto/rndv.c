#include "accel/gpu_request.h"
#include "base/counters.h"
#include "diag/checksum.h"
#include "job/job.h"
#include "match/unexpected.h"
#include "mem/block.h"
#include "proto/copy_queue.h"
#include "proto/proto.h"
#include "proto/rndv_hdr.h"

static inline void settle(uint8_t tag)
{
    job.unsettled -= tag == TAG_PROGRAM;
}

static inline void conclude(struct message *message)
{
    if (unlikely(job.trailer_bytes))
        checksum_verify(message);
    settle(message->tag);
}

static inline void finish(struct message *message, enum way way)
{
    conclude(message);
    message_finish(message, way);
}

static COLD void refuse(struct message *message, uint8_t tag, size_t bytes)
{
    message->refused_tag = tag;
    message->refused_bytes = bytes;
    if (!message->completion->refused)
        message->completion->refused = message;
}

/* The program's receives may be longer than their messages; a collective's may not. */
static inline bool accept(struct message *message, const struct frame *frame, size_t bytes)
{
    uint8_t tag = frame->tag;
    size_t room = message->layout.bytes;

    if (likely(tag == message->tag && (bytes == room || (bytes < room && tag == TAG_PROGRAM)))) {
        message->accepted_bytes = bytes;
        if (unlikely(job.trailer_bytes))
            checksum_expect(message, frame);
        return true;
    }
    refuse(message, tag, bytes);
    return false;
}

/* A receive ends only when its DONE is out, or the sender would depend on our next call. */
bool receive_emit(struct message *message)
{
    if (message->owed_frame == FRAME_INVITE)
        return announcement_send(message, FRAME_INVITE);
    if (!peer_add_done(message->peer, message->partner))
        return false;
    conclude(message);
    message_finish_when_sent(message, WAY_FETCHED);
    return true;
}

static inline void answer(struct message *message, enum frame_type type)
{
    message->owed_frame = (uint8_t)type;
    if (unlikely(!list_is_empty(&message->peer->backlog) || !receive_emit(message)))
        message_join_backlog(message);
}

static void say_done(struct message *message)
{
    message->state = MESSAGE_QUEUED;
    answer(message, FRAME_DONE);
}

static void expect_data(struct message *message)
{
    message->state = MESSAGE_INVITED;
    message->cursor = iter_begin(&message->layout);
    message->moved = 0;
    message->imms = 0;
}

static NOINLINE void take_any_eager(struct message *message, const struct frame *frame)
{
    size_t bytes = frame->length - job.trailer_bytes;

    if (accept(message, frame, bytes))
        layout_unpack(&message->layout, frame + 1, bytes);
    finish(message, WAY_EAGER);
}

static ALWAYS_INLINE void take_eager(struct message *message, const struct frame *frame)
{
    size_t bytes = frame->length;

    if (unlikely(job.is_watched || frame->tag != message->tag || bytes != message->layout.bytes)) {
        take_any_eager(message, frame);
        return;
    }
    message->accepted_bytes = bytes;
    layout_unpack(&message->layout, frame + 1, bytes);
    settle(message->tag);
    message_finish_unwatched(message);
}

/*
 * With mapping, a core does the moving. If the late rank of a pair fetched its own receives and
 * also answered the early one's invitations, the early one's core would have nothing to do.
 */
static bool prefers_to_invite(const struct message *message, size_t bytes)
{
    return message->invites && bytes >= peer_capabilities(message->peer)->put_bytes;
}

void receive_invite(struct message *message)
{
    expect_data(message);
    answer(message, FRAME_INVITE);
}

static NOINLINE void take_any_offer(struct message *message, const struct frame *frame)
{
    struct peer *peer = message->peer;
    struct announcement offer = announcement_read(peer, frame);
    char *region;

    message->partner = offer.token;
    if (unlikely(message->is_eager)) {
        refuse(message, frame->tag, offer.bytes);
        say_done(message);
    } else if (!accept(message, frame, offer.bytes)) {
        say_done(message);
    } else if (message->state == MESSAGE_INVITED ||
               (unlikely(message->resident) && resident_fetches(message, &offer))) {
        return; /* the announcements have crossed, or the data goes straight to a GPU */
    } else if (!prefers_to_invite(message, offer.bytes) &&
               (region = announcement_map(&offer, peer))) {
        if (announcement_copy(&offer, region, message, offer.bytes))
            say_done(message);
    } else if (offer.place.key_bytes && message->exposure.transfer) {
        announcement_transfer(&offer, message, offer.bytes);
    } else if (!single_copy_begin(message, &offer)) {
        receive_invite(message);
    }
}

/* The usual one on a host is a single memcpy. */
static ALWAYS_INLINE void take_offer(struct message *message, const struct frame *frame)
{
    const struct announcement_head *head = (const void *)(frame + 1);
    const char *data = announcement_in_window(message->peer, frame);
    size_t bytes = message->layout.bytes;

    if (!data || job.is_watched || head->bytes != bytes || frame->tag != message->tag ||
        message->is_eager || message->invites || message->resident ||
        !layout_is_contiguous(&message->layout) || chores_want(bytes)) {
        take_any_offer(message, frame);
        return;
    }
    message->partner = head->token;
    message->accepted_bytes = bytes;
    counter_add(COUNTER_MAPPED_BYTES, bytes);
    copy_bytes(layout_start(&message->layout), data, bytes);
    if (unlikely(!list_is_empty(&message->peer->backlog) ||
                 !peer_add_done(message->peer, head->token))) {
        say_done(message);
        return;
    }
    settle(message->tag);
    message_finish_unwatched(message);
}

/* False if nothing is parked for this receive. */
static NOINLINE bool meet_parked(struct message *message)
{
    struct parked *parked = parked_claim(&message->lane->arrivals, message->ticket.number);

    if (!parked)
        return false;
    job.unsettled += parked->frame->tag == TAG_PROGRAM;
    if (parked->frame->type == FRAME_EAGER) {
        take_eager(message, parked->frame);
    } else if (parked->absorption != ABSORPTION_NONE ||
               (message->peer->maps && !message->invites)) {
        message_defer(message, parked);
        return true;
    } else {
        take_offer(message, parked->frame);
    }
    parked_free(parked);
    return true;
}

/* An unasked invitation only saves time, so it is left out if the connection is full. */
static NOINLINE void try_to_invite(struct message *message)
{
    if (list_is_empty(&message->peer->backlog) && announcement_send(message, FRAME_INVITE))
        expect_data(message);
}

INLINED_WHEN_JOINED void receive_launch(struct message *message)
{
    if (unlikely(ledger_is_on))
        ledger_note_start(message);
    message->state = MESSAGE_POSTED;
    if (!list_is_empty(&message->lane->arrivals) && meet_parked(message))
        return;
    ticket_insert(&message->lane->posted.list, &message->ticket);
    if (message->invites)
        try_to_invite(message);
}

bool receive_resume(struct message *message)
{
    struct parked *parked = message->met;

    if (parked->absorption == ABSORPTION_RUNNING)
        return false;
    message->met = NULL;
    list_remove(&message->in_queue);
    if (parked->absorption == ABSORPTION_DONE) {
        size_t bytes = announcement_read(message->peer, parked->frame).bytes;

        if (accept(message, parked->frame, bytes))
            layout_unpack(&message->layout, parked->data->data, bytes);
        finish(message, WAY_ABSORBED);
    } else {
        take_offer(message, parked->frame);
    }
    parked_free(parked);
    return true;
}

/* The started receive that a frame is for, taken out of the lane; or NULL. */
static inline struct message *claim_posted(struct lane *lane, const struct frame *frame)
{
    struct message *message = message_of_ticket(ticket_queue_find(&lane->posted, frame->number));

    if (likely(message))
        ticket_queue_remove(&lane->posted, &message->ticket);
    return message;
}

static NOINLINE void keep_for_later(struct peer *peer, struct lane *lane, const struct frame *frame)
{
    /* The sender's put has overtaken its offer, and the receive is over. */
    if (lane && frame->tag == TAG_PROGRAM && !lane_awaits(lane, false, frame->number))
        return;
    if (lane && !lane_never_receives(lane, frame->number)) {
        settle(frame->tag);
        park_arrival(peer, lane, frame);
        return;
    }
    /* Without its lane, only the sender can tell whether an offer was overtaken, and is settled. */
    if (frame->type == FRAME_EAGER)
        settle(frame->tag);
    dismiss_arrival(peer, frame);
}

INLINED_WHEN_JOINED void receive_on_eager(struct peer *peer, const struct frame *frame)
{
    struct lane *lane = frame_lane(peer, frame);
    struct message *message = likely(lane) ? claim_posted(lane, frame) : NULL;

    if (unlikely(!message)) {
        keep_for_later(peer, lane, frame);
        return;
    }
    take_eager(message, frame);
    peer_refund(peer, frame->length);
}

INLINED_WHEN_JOINED void receive_on_offer(struct peer *peer, const struct frame *frame)
{
    struct lane *lane = frame_lane(peer, frame);
    struct message *message = likely(lane) ? claim_posted(lane, frame) : NULL;

    if (likely(message))
        take_offer(message, frame);
    else
        keep_for_later(peer, lane, frame);
}

/* An invitation may be answered without an offer, so the receive may still be in its lane. */
static void finish_invited(struct message *message, enum way way)
{
    message_leave_lane(message);
    list_remove(&message->in_queue);
    finish(message, way);
}

void receive_on_chunk(struct peer *peer, const struct frame *frame)
{
    struct message *message = message_of_token(peer, frame->number, MESSAGE_INVITED);

    if (unlikely(frame->length > message->layout.bytes - message->moved))
        protocol_error(peer, "more data than was invited");
    tuned_copy(&peer->unpack_gauge, &message->cursor,
               &(struct iter){(const char *)(frame + 1), &(struct vector){0, frame->length, 1, 0}},
               frame->length, false);
    message->moved += frame->length;
    if (frame->type != FRAME_LAST_CHUNK)
        return;
    if (peer->single_copies.are_allowed)
        single_copy_note_ring(message, frame->lane);
    finish_invited(message, frame->length ? WAY_CHUNKED : WAY_PUSHED);
}

void receive_on_placed(struct peer *peer, const struct frame *frame)
{
    struct message *message = message_of_token(peer, frame->number, MESSAGE_INVITED);

    if (unlikely(frame->lane > message->layout.bytes || frame->lane < message->moved))
        protocol_error(peer, "more data than was invited");
    message->moved = frame->lane;
    message->is_placed = true;
    if (frame->type == FRAME_ALL_PLACED)
        finish_invited(message, WAY_PUSHED);
}

void receive_on_imm(struct peer *peer, uint32_t imm)
{
    if (imm == IMM_OF_NOTHING)
        return;
    struct message *message = message_of_token(peer, imm & IMM_TOKEN_MASK, MESSAGE_INVITED);

    message->is_placed = true;
    if (message->imms++ == imm >> IMM_TOKEN_BITS)
        finish_invited(message, WAY_PUSHED);
}

void receive_on_fetched(struct message *message)
{
    say_done(message);
}

void receive_absorb(struct message *absorber, const struct frame *offer)
{
    job.unsettled++; /* until it finishes */
    take_any_offer(absorber, offer);
}
