/*
 * A staged send of several pieces. Each goes on to the receive's buffer as soon as it has reached
 * the host, and a PLACED frame says how far that is, so a receiver that stages can pass it on too.
 */
#include "accel/gpu_request.h"
#include "base/counters.h"
#include "match/unexpected.h"
#include "proto/proto.h"
#include "proto/rndv_rdma.h"

static size_t piece_length(const struct mirror *mirror, size_t start)
{
    return min_size(mirror->piece_bytes, mirror->layout.bytes - start);
}

void relay_prepare(struct resident *resident)
{
    struct message *message = resident->message;
    const struct mirror *mirror = &resident->mirror;

    for (size_t i = 0; message->exposure.transfer && i < mirror_piece_count(mirror); i++) {
        size_t start = i * mirror->piece_bytes;
        struct layout piece =
            layout_contiguous(mirror->staging->data + start, piece_length(mirror, start));

        if (!(resident->pieces[i] = expose_transfer(message, message->exposure.region, &piece))) {
            relay_release(resident);
            return;
        }
    }
}

void relay_release(struct resident *resident)
{
    for (size_t i = 0; i < PIECES_MAX && resident->pieces[i]; i++) {
        resident->message->peer->transport->release(resident->pieces[i]);
        resident->pieces[i] = NULL;
    }
}

void relay_begin(struct resident *resident, const struct announcement *invite)
{
    struct message *message = resident->message;
    struct list aside = LIST_EMPTY_AT(aside);

    resident->invite = park(message->peer, message->lane, &aside, invite->frame);
    list_remove(&resident->invite->ticket.node);
    if (resident_has_shortcut(resident))
        resident_tell_path(message->peer,
                           "its receive is in host memory, has not started, or cannot reach ours");
    mirror_stage_out(&resident->mirror);
    resident->phase = RESIDENT_RELAYING;
    resident->told_bytes = message->moved = 0;
    message->state = MESSAGE_TRANSFERRING;
    message->transfers_left = 1; /* ours, so that the last put does not end the message */
}

static void relay_end(struct resident *resident)
{
    parked_free(resident->invite);
    resident->phase = RESIDENT_LAUNCHED;
}

static void put_pieces(struct resident *resident, const struct announcement *invite, size_t end)
{
    struct message *message = resident->message;
    struct peer *peer = message->peer;

    counter_add(COUNTER_WRITTEN_BYTES, end - message->moved);
    for (size_t start = message->moved; start < end; start += resident->mirror.piece_bytes) {
        struct remote_buffer place = invite->place;

        place.offset += start;
        message->transfers_left++;
        if (!peer->transport->put(resident->pieces[start / resident->mirror.piece_bytes], &place,
                                  IMM_OF_NOTHING))
            peer_failed(peer);
    }
    peer_mark_dirty(peer);
}

/* Only what has landed is told, since a transport does not order puts with packets. */
static bool tell(struct resident *resident)
{
    struct message *message = resident->message;
    bool is_last = message->moved == message->layout.bytes;

    if (resident->told_bytes == message->moved || message->transfers_left > 1 ||
        !peer_add_frame(message->peer,
                        (struct frame){is_last ? FRAME_ALL_PLACED : FRAME_PLACED,
                                       .number = message->partner, .lane = message->moved}))
        return false;
    resident->told_bytes = message->moved;
    if (is_last) {
        relay_end(resident);
        message_finish(message, WAY_PUSHED);
    }
    return true;
}

bool relay_advance(struct resident *resident)
{
    struct message *message = resident->message;
    struct announcement invite = announcement_read(message->peer, resident->invite->frame);
    size_t staged = mirror_staged_bytes(&resident->mirror);

    if (!message->moved && !(invite.place.key_bytes &&
                             (resident->pieces[0] || announcement_map(&invite, message->peer)))) {
        if (staged < message->layout.bytes)
            return false;
        relay_end(resident);
        send_as_chunks(message);
        return true;
    }
    if (resident->told_bytes < message->moved || staged == message->moved)
        return tell(resident);
    if (message->peer->maps) {
        staged = message->moved + piece_length(&resident->mirror, message->moved);
        announcement_copy_part(&invite, message, message->moved, staged - message->moved);
    } else {
        put_pieces(resident, &invite, staged);
    }
    message->moved = staged;
    tell(resident);
    return true;
}
