#include "proto/rndv_buffer.h"

#include "base/counters.h"
#include "match/budget.h"
#include "mem/allocator.h"
#include "proto/proto.h"
#include "proto/rndv_hdr.h"

#include <assert.h>

/* For each peer. Every pass looks at all that are running. */
enum { RUNNING_MAX = 64 };

static struct hash_table offers = HASH_EMPTY_AT(offers);

static uint64_t key_of(const struct peer *peer, uint32_t token)
{
    return (uint64_t)peer->rank << 32 | token;
}

static size_t length_of(const struct parked *offer)
{
    return announcement_read(offer->peer, offer->frame).bytes;
}

static void index_fresh_offers(struct peer *peer)
{
    list_for_each_safe(node, &peer->fresh_offers) {
        struct parked *offer = container_of(node, struct parked, in_peer);
        uint32_t token = announcement_read(peer, offer->frame).token;

        list_remove(node);
        hash_insert(&offers, &offer->in_index, key_of(peer, token));
        offer->absorption = ABSORPTION_INDEXED;
    }
}

void absorption_unindex(struct parked *offer)
{
    hash_remove(&offers, &offer->in_index);
}

/* A plea comes before any later offer with the same token, so it cannot find the wrong one. */
void absorption_on_plea(struct peer *peer, const struct frame *plea)
{
    index_fresh_offers(peer);
    struct hash_node *node = hash_find(&offers, key_of(peer, plea->number));

    if (!node)
        return;
    struct parked *offer = container_of(node, struct parked, in_index);

    if (offer->frame->tag != TAG_PROGRAM || length_of(offer) > ABSORBED_BYTES_MAX)
        protocol_error(peer, "a plea for a message that needs none");
    absorption_unindex(offer);
    offer->absorption = ABSORPTION_WANTED;
    list_append(&peer->absorbable, &offer->in_peer);
    peer_mark_busy(peer);
}

static bool begin(struct parked *offer)
{
    struct peer *peer = offer->peer;
    struct comm *comm = lane_channel(offer->lane)->comm;
    size_t bytes = length_of(offer);

    if (!budget_take(peer, bytes)) {
        budget_note_blocked(peer);
        return false;
    }
    if (!(offer->data = scratch_allocate(bytes)))
        parked_out_of_memory(peer);
    struct layout layout = layout_contiguous(offer->data->data, bytes);

    offer->completion = (struct completion){.pending = 1};
    offer->absorber = message_create_on_lane(peer, offer->lane, &layout, &offer->completion);
    if (!offer->absorber)
        parked_out_of_memory(peer);
    offer->absorber->ticket.number = offer->ticket.number;
    offer->absorption = ABSORPTION_RUNNING;
    offer->is_dismissed = false;
    list_remove(&offer->in_peer);
    list_append(&peer->absorbing, &offer->in_peer);
    comm->users++; /* so that the lane is there for as long as the absorber */
    comm_set_user_passive(comm, true);
    counter_add(COUNTER_ABSORBED_BYTES, bytes);
    receive_absorb(offer->absorber, offer->frame);
    return true;
}

static void drop_absorber(struct parked *offer)
{
    list_remove(&offer->in_peer);
    message_destroy(offer->absorber);
    offer->absorption = ABSORPTION_DONE;
}

static void end(struct parked *offer)
{
    struct comm *comm = lane_channel(offer->lane)->comm;

    drop_absorber(offer);
    if (offer->is_dismissed)
        parked_free(offer);
    comm_set_user_passive(comm, false);
    comm_drop(comm);
}

bool absorptions_advance(struct peer *peer)
{
    size_t running = 0;
    bool moved = false;

    list_for_each_safe(node, &peer->absorbing) {
        struct parked *offer = container_of(node, struct parked, in_peer);

        if (offer->completion.pending) {
            running++;
        } else {
            end(offer);
            moved = true;
        }
    }
    for (; running < RUNNING_MAX && !list_is_empty(&peer->absorbable) &&
           begin(container_of(peer->absorbable.next, struct parked, in_peer));
         running++)
        moved = true;
    return moved;
}

void absorption_release(struct parked *offer)
{
    assert(offer->absorption >= ABSORPTION_RUNNING);
    if (offer->absorption == ABSORPTION_RUNNING)
        drop_absorber(offer);
    budget_give(offer->peer, length_of(offer));
    scratch_free(offer->data);
}
