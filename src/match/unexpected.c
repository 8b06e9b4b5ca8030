#include "match/unexpected.h"

#include "match/budget.h"
#include "mem/allocator.h"
#include "proto/rndv_buffer.h"

#include <qmp.h>

static struct slab records = SLAB_OF(struct parked);

void parked_out_of_memory(const struct peer *peer)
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
        parked_out_of_memory(peer);
    parked->peer = peer;
    parked->lane = lane;
    parked->frame = (void *)parked->short_frame;
    parked->frame_storage = NULL;
    if (bytes > sizeof parked->short_frame) {
        parked->frame_storage = scratch_allocate(bytes);
        if (unlikely(!parked->frame_storage))
            parked_out_of_memory(peer);
        parked->frame = (void *)parked->frame_storage->data;
    }
    memcpy(parked->frame, frame, bytes);
    parked->account = ON_NOTHING;
    parked->absorption = ABSORPTION_NONE;
    parked->ticket.number = frame->number;
    ticket_insert(list, &parked->ticket);
    return parked;
}

/* Past half of the allowance, the budget takes over, so that the sender can stay eager. */
static void charge_eager(struct parked *parked)
{
    struct peer *peer = parked->peer;
    size_t bytes = parked->frame->length;

    if (unlikely(peer->parked_allowance >= EAGER_ALLOWANCE / 2) &&
        parked->frame->tag == TAG_PROGRAM && budget_take(peer, bytes)) {
        parked->account = ON_BUDGET;
        peer_refund(peer, bytes);
    } else {
        parked->account = ON_ALLOWANCE;
        peer->parked_allowance += eager_charge(bytes);
    }
}

void park_arrival(struct peer *peer, struct lane *lane, const struct frame *frame)
{
    struct parked *parked = park(peer, lane, &lane->arrivals, frame);

    if (frame->type == FRAME_EAGER)
        charge_eager(parked);
    else
        absorption_allow(parked);
}

void dismiss_arrival(struct peer *peer, const struct frame *frame)
{
    struct list aside = LIST_EMPTY_AT(aside);

    if (frame->type == FRAME_EAGER) {
        peer_refund(peer, frame->length);
        return;
    }
    struct list *node = &park(peer, NULL, &aside, frame)->ticket.node;

    list_remove(node);
    list_append(&peer->dismissed, node);
    peer_mark_busy(peer);
}

static struct parked *unlink_parked(struct ticket *ticket)
{
    struct parked *parked = container_of(ticket, struct parked, ticket);

    list_remove(&ticket->node);
    absorption_forbid(parked);
    return parked;
}

struct parked *parked_claim(struct list *list, uint32_t number)
{
    struct ticket *ticket = ticket_find(list, number);

    return ticket ? unlink_parked(ticket) : NULL;
}

void parked_free(struct parked *parked)
{
    size_t bytes = parked->frame->length;

    if (parked->account == ON_ALLOWANCE) {
        parked->peer->parked_allowance -= eager_charge(bytes);
        peer_refund(parked->peer, bytes);
    } else if (unlikely(parked->account == ON_BUDGET)) {
        budget_give(parked->peer, bytes);
    }
    if (unlikely(parked->absorption != ABSORPTION_NONE))
        absorption_release(parked);
    if (parked->frame_storage)
        scratch_free(parked->frame_storage);
    slab_give(&records, parked);
}

void parked_discard_all(struct list *list)
{
    list_for_each_safe(node, list)
        parked_free(unlink_parked(container_of(node, struct ticket, node)));
}

static void dismiss(struct parked *parked)
{
    if (parked->absorption == ABSORPTION_RUNNING) {
        parked->is_dismissed = true;
    } else if (parked->frame->type == FRAME_OFFER && parked->absorption == ABSORPTION_NONE) {
        list_append(&parked->peer->dismissed, &parked->ticket.node);
        peer_mark_busy(parked->peer);
    } else {
        parked_free(parked);
    }
}

/* A receive that has its number, and is launched later, still gets its message. */
void parked_dismiss_unmatched(struct lane *lane)
{
    list_for_each_safe(node, &lane->arrivals) {
        struct ticket *ticket = container_of(node, struct ticket, node);

        if (!serial_before(ticket->number, lane->next_receive))
            dismiss(unlink_parked(ticket));
    }
}

void parked_send_dismissals(struct peer *peer)
{
    list_for_each_safe(node, &peer->dismissed) {
        struct parked *parked = container_of(node, struct parked, ticket.node);
        const struct frame *offer = parked->frame;

        if (!peer_add_frame(peer, (struct frame){FRAME_DISMISSAL, .tag = !parked->lane,
                                                 .number = offer->number, .lane = offer->lane}))
            return;
        list_remove(node);
        parked_free(parked);
    }
}
