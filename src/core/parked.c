#include "core/parked.h"

#include "base/counters.h"
#include "core/announcement.h"
#include "core/job.h"
#include "mem/pool.h"

#include <qmp.h>

static struct slab records = SLAB_OF(struct parked);

static COLD _Noreturn void no_memory_for(const struct peer *peer)
{
    fatal(QMP_NOMEM_ERR, "out of memory for a message from rank %d that has no receive yet",
          peer->rank);
}

struct parked *park(struct peer *peer, struct lane *lane, struct list *list,
                    const struct frame *frame)
{
    size_t bytes = sizeof *frame + frame->length;
    struct parked *parked = slab_take(&records);

    if (unlikely(!parked))
        no_memory_for(peer);
    parked->peer = peer;
    parked->lane = lane;
    parked->frame = (void *)parked->short_frame;
    parked->frame_storage = NULL;
    if (bytes > sizeof parked->short_frame) {
        parked->frame_storage = pool_allocate(bytes, 0);
        if (unlikely(!parked->frame_storage))
            no_memory_for(peer);
        parked->frame = (void *)parked->frame_storage->data;
    }
    memcpy(parked->frame, frame, bytes);
    parked->absorber = NULL;
    list_init(&parked->in_absorbable);
    parked->ticket.number = frame->number;
    ticket_insert(list, &parked->ticket);
    return parked;
}

void parked_on_plea(struct peer *peer, const struct frame *plea)
{
    struct lane *lane = frame_lane(peer, plea);
    struct ticket *ticket =
        lane ? ticket_find_from_nearer_end(&lane->arrivals, plea->number) : NULL;

    if (!ticket)
        return;
    struct parked *parked = container_of(ticket, struct parked, ticket);

    if (parked->frame->type != FRAME_OFFER || parked->absorber ||
        list_is_linked(&parked->in_absorbable) || parked->frame->tag != TAG_PROGRAM ||
        announcement_read(peer, parked->frame).bytes > ABSORBED_BYTES_MAX)
        peer_misbehaved(peer, "a plea for a message that needs none");
    list_append(&peer->absorbable, &parked->in_absorbable);
    peer_mark_busy(peer);
}

static struct parked *unlink_parked(struct ticket *ticket)
{
    struct parked *parked = container_of(ticket, struct parked, ticket);

    list_remove(&ticket->node);
    list_remove(&parked->in_absorbable);
    return parked;
}

struct parked *parked_claim(struct list *list, uint32_t number)
{
    struct ticket *ticket = ticket_find(list, number);

    return ticket ? unlink_parked(ticket) : NULL;
}

static size_t absorption_charge(size_t bytes)
{
    return bytes + 512;
}

void parked_free(struct parked *parked)
{
    if (unlikely(parked->absorber)) {
        parked->peer->absorbed_bytes -= absorption_charge(parked->absorber->layout.bytes);
        lane_channel(parked->lane)->comm->users--; /* never the last: a receive has claimed it */
        message_destroy(parked->absorber);
        pool_free(parked->data);
    }
    if (parked->frame_storage)
        pool_free(parked->frame_storage);
    slab_give(&records, parked);
}

void parked_discard_all(struct list *list)
{
    list_for_each_safe(node, list)
        parked_free(unlink_parked(container_of(node, struct ticket, node)));
}

void parked_dismiss_all(struct list *arrivals)
{
    list_for_each_safe(node, arrivals) {
        struct parked *parked = unlink_parked(container_of(node, struct ticket, node));
        struct peer *peer = parked->peer;

        if (parked->frame->type == FRAME_EAGER)
            peer_refund(peer, parked->frame->length);
        if (parked->frame->type == FRAME_OFFER && !parked->absorber) {
            list_append(&peer->dismissed, node);
            peer_mark_busy(peer);
        } else {
            parked_free(parked);
        }
    }
}

void parked_send_dismissals(struct peer *peer)
{
    list_for_each_safe(node, &peer->dismissed) {
        struct parked *parked = container_of(node, struct parked, ticket.node);

        if (!peer_add_frame(peer, (struct frame){FRAME_DISMISSAL, .number = parked->frame->number,
                                                 .lane = parked->frame->lane}))
            return;
        list_remove(node);
        parked_free(parked);
    }
}

struct parked *parked_next_to_absorb(struct peer *peer)
{
    if (list_is_empty(&peer->absorbable))
        return NULL;
    struct parked *parked = container_of(peer->absorbable.next, struct parked, in_absorbable);
    size_t bytes = announcement_read(peer, parked->frame).bytes;

    if (peer->absorbed_bytes + absorption_charge(bytes) > (size_t)job.settings.early_budget)
        return NULL;
    parked->data = pool_allocate(bytes, 0);
    if (!parked->data)
        no_memory_for(peer);
    struct layout layout = layout_contiguous(parked->data->data, bytes);

    parked->absorption = (struct completion){.pending = 1};
    parked->absorber = message_create_on_lane(peer, parked->lane, &layout, &parked->absorption);
    if (!parked->absorber)
        no_memory_for(peer);
    parked->absorber->ticket.number = parked->ticket.number;
    lane_channel(parked->lane)->comm->users++; /* so that the data is not freed in flight */
    peer->absorbed_bytes += absorption_charge(bytes);
    counter_add(COUNTER_ABSORBED_BYTES, bytes);
    list_remove(&parked->in_absorbable);
    return parked;
}
