/*
 * The short way for one short, contiguous message whose latency is all that counts: a handle of its
 * own, or a step of a collective. On the wire it is an EAGER frame like any other, and each
 * function here leaves whatever is unusual to the general protocol.
 */
#pragma once

#include "base/counters.h"
#include "progress/idle.h"
#include "progress/progress.h"
#include "progress/watchdog.h"
#include "proto/proto.h"

static inline struct packet_head express_head(const struct lane *lane, uint32_t number, uint8_t tag,
                                              size_t bytes)
{
    struct frame frame = {FRAME_EAGER, tag, (uint16_t)bytes, number, lane->id};
    struct packet_head head;

    memcpy(&head, &frame, sizeof head);
    return head;
}

static inline bool express_can_send(const struct peer *peer, size_t bytes)
{
    return bytes + PACKET_OVERHEAD <= peer_capabilities(peer)->short_packet;
}

/*
 * Takes the lane's next number and sends, with no packet open. False, with nothing changed, if the
 * message has to queue.
 */
static ALWAYS_INLINE bool express_send(struct peer *peer, struct lane *lane, uint8_t tag,
                                       const void *data, size_t bytes)
{
    if (unlikely(!list_is_empty(&peer->backlog)))
        return false;
    enum send_status dispatch = peer->transport->send_short(
        peer->conn, express_head(lane, lane->next_send, tag, bytes), data, bytes);

    if (unlikely(dispatch != SEND_DONE)) {
        if (dispatch == SEND_FAILED)
            peer_failed(peer);
        return false;
    }
    lane->next_send++;
    peer->allowance -= (ptrdiff_t)eager_charge(bytes);
    counter_add(COUNTER_EAGER_BYTES, bytes);
    return true;
}

/* Whether the event is the whole message for this posted receive, and nothing else. */
static ALWAYS_INLINE bool express_is_awaited(const struct event *event,
                                             const struct message *receive, uint8_t tag)
{
    size_t bytes = receive->layout.bytes;

    if (event->type != EVENT_PACKET || event->rank != receive->peer->rank ||
        event->packet.bytes - PACKET_OVERHEAD - bytes >= 8)
        return false;
    const struct packet_head *head = event->packet.data;
    struct packet_head expected = express_head(receive->lane, receive->ticket.number, tag, bytes);

    return head->words[0] == expected.words[0] && head->words[1] == expected.words[1];
}

/*
 * Polls only the interface of a posted, contiguous receive, until anything arrives or a whole turn
 * is due. Returns the body of the awaited message if that is what came: the receive has then left
 * its lane, and the caller has to take the data before any other poll.
 */
static ALWAYS_INLINE const void *express_listen(struct message *receive, uint8_t tag)
{
    struct iface *iface = receive->peer->conn->iface;
    struct event events[EVENTS_PER_POLL];
    int count;

    do {
        if (unlikely(--peers.express_polls < 0))
            return NULL;
    } while (!(count = iface->transport->poll(iface, events)));
    idle_end();
    if (unlikely(count != 1 || !express_is_awaited(events, receive, tag))) {
        progress_take_events(iface, events, count);
        return NULL;
    }
    vigil_note_event();
    ticket_queue_remove(&receive->lane->posted, &receive->ticket);
    peer_refund(receive->peer, receive->layout.bytes);
    return (const struct frame *)events->packet.data + 1;
}
