#include "accel/gpu_request.h"
#include "base/counters.h"
#include "diag/checksum.h"
#include "job/job.h"
#include "match/unexpected.h"
#include "proto/proto.h"
#include "proto/rndv_hdr.h"

/* Two ranks that stream at each other must also take turns at reading. */
enum { CHUNKS_PER_PASS = 2 };

static ALWAYS_INLINE bool emit_eager(struct message *message, bool is_watched)
{
    size_t bytes = message->layout.bytes, trailer = is_watched ? job.trailer_bytes : 0;
    char *body = peer_add_frame(
        message->peer, (struct frame){FRAME_EAGER, message->tag, (uint16_t)(bytes + trailer),
                                      message->ticket.number, message->lane->id});

    if (unlikely(!body))
        return false;
    layout_pack(body, &message->layout);
    counter_add(COUNTER_EAGER_BYTES, bytes);
    if (trailer)
        memcpy(body + bytes, &message->checksum, sizeof message->checksum);
    if (is_watched || unlikely(message->peer->may_hold_packets))
        message_finish_when_sent(message, WAY_EAGER);
    else
        message_finish_unwatched(message);
    return true;
}

bool send_emit(struct message *message)
{
    return message->owed_frame == FRAME_EAGER ? emit_eager(message, job.is_watched)
                                              : announcement_send(message, FRAME_OFFER);
}

static inline void offer(struct message *message)
{
    message->state = MESSAGE_OFFERED;
    message->owed_frame = FRAME_OFFER;
    ticket_insert(&message->lane->offered.list, &message->ticket);
    if (!list_is_empty(&message->peer->backlog) || !announcement_send(message, FRAME_OFFER))
        message_join_backlog(message);
}

static void begin_stream(struct message *message, size_t already_moved)
{
    message->state = MESSAGE_QUEUED;
    message->cursor = iter_begin(&message->layout);
    message->moved = already_moved;
    list_append(&message->peer->streams, &message->in_queue);
    peer_mark_busy(message->peer);
}

void send_as_chunks(struct message *message)
{
    begin_stream(message, 0);
}

/* An empty last chunk is the notice. */
void send_on_copied(struct message *message)
{
    begin_stream(message, message->layout.bytes);
}

/* Moves the data to a receive that is long enough, in the best way that both sides allow. */
static void answer_invite(struct message *message, const struct announcement *invite)
{
    size_t bytes = message->layout.bytes;

    message->partner = invite->token;
    if (unlikely(message->resident) && resident_answers(message, invite))
        return;
    char *region = announcement_map(invite, message->peer);

    if (region) {
        if (announcement_copy(invite, region, message, bytes))
            send_on_copied(message);
    } else if (invite->place.key_bytes && message->exposure.transfer) {
        announcement_transfer(invite, message, bytes);
    } else {
        send_as_chunks(message);
    }
}

static void answer_parked_invite(struct message *message, struct parked *parked)
{
    struct announcement invite = announcement_read(message->peer, parked->frame);

    answer_invite(message, &invite);
    parked_free(parked);
}

/* A receive that is too short learns so from the offer. */
static NOINLINE void start_large(struct message *message)
{
    struct parked *invite = parked_claim(&message->lane->invites, message->ticket.number);

    if (invite && announcement_read(message->peer, invite->frame).bytes < message->layout.bytes) {
        parked_free(invite);
        invite = NULL;
    }
    if (!invite)
        offer(message);
    else if (message->peer->maps)
        message_defer(message, invite);
    else
        answer_parked_invite(message, invite);
}

static NOINLINE void drop_invite(struct message *message)
{
    struct parked *invite = parked_claim(&message->lane->invites, message->ticket.number);

    if (invite)
        parked_free(invite);
}

static ALWAYS_INLINE void launch_eagerly(struct message *message, bool is_watched)
{
    struct peer *peer = message->peer;

    peer->allowance -=
        (ptrdiff_t)eager_charge(message->layout.bytes + (is_watched ? job.trailer_bytes : 0));
    if (unlikely(!list_is_empty(&message->lane->invites)))
        drop_invite(message);
    if (likely(list_is_empty(&peer->backlog)) && emit_eager(message, is_watched))
        return;
    message->state = MESSAGE_QUEUED;
    message->owed_frame = FRAME_EAGER;
    message_join_backlog(message);
}

static NOINLINE void note_start(struct message *message)
{
    if (ledger_is_on)
        ledger_note_start(message);
    if (job.trailer_bytes)
        message->checksum = checksum_of_message(message, message->layout.bytes);
}

NOINLINE void send_eagerly(struct message *message)
{
    note_start(message);
    launch_eagerly(message, job.is_watched);
}

INLINED_WHEN_JOINED void send_launch(struct message *message)
{
    job.unsettled += message->tag == TAG_PROGRAM;
    if (message->is_eager && likely(peer_allows(message->peer, message->layout.bytes))) {
        if (unlikely(job.is_watched))
            send_eagerly(message);
        else
            launch_eagerly(message, false);
        return;
    }
    if (unlikely(job.is_watched))
        note_start(message);
    if (list_is_empty(&message->lane->invites))
        offer(message);
    else
        start_large(message);
}

/* The plea must follow the offer. */
bool send_plead(struct message *message)
{
    if (message->resident && list_is_linked(&message->resident->gate.node))
        return false;
    if (message->state != MESSAGE_OFFERED || message->layout.bytes > ABSORBED_BYTES_MAX)
        return true;
    return !list_is_linked(&message->in_queue) &&
           peer_add_frame(message->peer, (struct frame){FRAME_PLEA, .number = slab_index(message)});
}

void send_resume(struct message *message)
{
    struct parked *invite = message->met;

    message->met = NULL;
    list_remove(&message->in_queue);
    answer_parked_invite(message, invite);
}

void send_on_invite(struct peer *peer, const struct frame *frame)
{
    struct announcement invite = announcement_read(peer, frame);
    struct lane *lane = frame_lane(peer, frame);

    if (!lane)
        return;
    if (lane_awaits(lane, true, frame->number)) {
        park(peer, lane, &lane->invites, frame);
        return;
    }
    struct message *message = message_of_ticket(ticket_queue_find(&lane->offered, frame->number));

    /* Either the send went as one frame and is over, or the receiver will refuse it with DONE. */
    if (!message || invite.bytes < message->layout.bytes)
        return;
    message_leave_lane(message);
    list_remove(&message->in_queue); /* an offer that has not gone yet is not needed now */
    answer_invite(message, &invite);
}

static inline void finish_offered(struct message *message)
{
    message_leave_lane(message);
    list_remove(&message->in_queue);
    message_finish(message, WAY_FETCHED);
}

void send_on_done(struct peer *peer, const struct frame *frame)
{
    const uint32_t *further = (const void *)(frame + 1);

    finish_offered(message_of_token(peer, frame->number, MESSAGE_OFFERED));
    for (size_t i = 0; i < frame->length / sizeof *further; i++)
        finish_offered(message_of_token(peer, further[i], MESSAGE_OFFERED));
}

void send_on_dismissal(struct peer *peer, const struct frame *frame)
{
    struct lane *lane = frame_lane(peer, frame);
    struct ticket *ticket = lane ? ticket_queue_find(&lane->offered, frame->number) : NULL;

    if (!ticket)
        return;
    job.unsettled -= frame->tag && message_of_ticket(ticket)->tag == TAG_PROGRAM;
    finish_offered(message_of_ticket(ticket));
}

bool send_chunks(struct peer *peer)
{
    size_t full_chunk = peer_capabilities(peer)->packet_payload;
    size_t budget = CHUNKS_PER_PASS * full_chunk;
    bool sent = false;

    while (budget && !list_is_empty(&peer->streams)) {
        struct message *message = container_of(peer->streams.next, struct message, in_queue);
        size_t left = message->layout.bytes - message->moved;
        size_t bytes = min_size(left, full_chunk);
        uint8_t type = bytes == left ? FRAME_LAST_CHUNK : FRAME_CHUNK;
        void *body = peer_add_frame(
            peer, (struct frame){type, .length = (uint16_t)bytes, .number = message->partner,
                                 .lane = tuned_copy_cost(&peer->pack_gauge)});

        if (!body)
            break;
        tuned_copy(&peer->pack_gauge, &(struct iter){body, &(struct vector){0, bytes, 1, 0}},
                   &message->cursor, bytes, peer->maps && bytes == full_chunk);
        counter_add(COUNTER_CHUNKED_BYTES, bytes);
        message->moved += bytes;
        budget -= min_size(bytes, budget);
        sent = true;
        if (bytes == left) {
            list_remove(&message->in_queue);
            message_finish_when_sent(message, bytes ? WAY_CHUNKED : WAY_PUSHED);
        }
    }
    return sent;
}
