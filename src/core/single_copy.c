#include "core/single_copy.h"

#include "base/counters.h"
#include "core/job.h"
#include "core/protocol.h"

/* In one pass of the progress loop, during which nothing else moves and the lock is held. */
#define BYTES_PER_PASS (2 * MIB)

bool single_copy_begin(struct message *receive, const struct announcement *offer)
{
    struct peer *peer = receive->peer;

    if (!offer->address || !peer->allows_single_copy || receive->exposure.is_announced ||
        receive->resident || !layout_is_contiguous(&receive->layout))
        return false;
    receive->state = MESSAGE_TRANSFERRING;
    receive->source = offer->address;
    receive->moved = 0;
    list_append(&peer->single_copies, &receive->in_queue);
    peer_mark_busy(peer);
    return true;
}

static bool copy_some(struct message *receive, size_t bytes)
{
    struct peer *peer = receive->peer;

    if (!peer->transport->read(peer->link, layout_start(&receive->layout) + receive->moved,
                               receive->source + receive->moved, bytes))
        return false;
    receive->moved += bytes;
    return true;
}

bool single_copies_advance(struct peer *peer)
{
    if (list_is_empty(&peer->single_copies))
        return false;
    struct message *receive = container_of(peer->single_copies.next, struct message, in_queue);
    size_t bytes = receive->accepted_bytes;

    if (!copy_some(receive, min_size(bytes - receive->moved, BYTES_PER_PASS))) {
        peer->allows_single_copy = false;
        peer_tell_of_copies(peer);
        list_remove(&receive->in_queue);
        receive_invite(receive);
    } else if (receive->moved == bytes) {
        counter_add(COUNTER_MAPPED_BYTES, bytes);
        counter_add(COUNTER_SINGLE_COPY_BYTES, bytes);
        list_remove(&receive->in_queue);
        receive_on_fetched(receive);
    }
    return true;
}
