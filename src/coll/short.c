/*
 * Their steps differ only in the data, so a communicator keeps them, with peers and lanes looked
 * up. The messages live on the stack: they always go eagerly, and so never need a token.
 */
#include "coll/short.h"

#include "base/heap.h"
#include "coll/step.h"
#include "proto/eager_short.h"

/* A step has at most one peer. The last is followed by one that has none. */
struct hop {
    struct peer *peer;
    struct lane *lane;
    bool sends, receives;
    enum step_action action;
};

static COLD struct hop *plan_hops(struct comm *comm, uint8_t tag)
{
    struct schedule schedule;

    schedule_begin(&schedule, comm, COLLECTIVE_BARRIER);
    schedule_reduction(&schedule, (struct span){NULL, 0}, NULL);
    struct hop *hops = heap_allocate(schedule.step_count + 1, sizeof *hops);

    for (size_t i = 0; hops && i < schedule.step_count; i++) {
        const struct step *step = &schedule.steps[i];
        struct peer *peer = peer_of(comm_member(comm, step->to != NOBODY ? step->to : step->from));

        hops[i] = (struct hop){peer, lane_of(peer, comm->id + LANE_COLLECTIVE), step->to != NOBODY,
                               step->from != NOBODY, step->action};
        if (!hops[i].lane)
            collective_out_of_memory(tag);
    }
    if (!hops)
        collective_out_of_memory(tag);
    return comm->hops = hops;
}

/* Sets what the eager protocol reads, and no more: every store delays the message before it. */
static ALWAYS_INLINE void prepare(struct message *message, const struct hop *hop, uint8_t tag,
                                  void *data, size_t bytes, struct completion *completion)
{
    message->peer = hop->peer;
    message->lane = hop->lane;
    message->completion = completion;
    message->layout.base = data;
    message->layout.bytes = message->layout.vector.block = bytes;
    message->layout.vector.offset = 0;
    message->tag = tag;
    message->is_eager = true;
    completion->pending = 1;
    completion->refused = NULL;
    completion->waiter = NULL;
}

static NOINLINE void send_in_turn(const struct hop *hop, uint8_t tag, void *data, size_t bytes)
{
    struct message send = {.is_send = true};
    struct step_messages step = {.send = &send};

    prepare(&send, hop, tag, data, bytes, &step.completion);
    list_init(&send.in_queue);
    message_take_number(&send);
    send_eagerly(&send);
    peers_flush();
    step_await(&step);
}

static NOINLINE const void *receive_in_turn(struct step_messages *step, bool is_posted)
{
    struct message *receive = step->receive;
    const void *body = NULL;

    step->send = NULL;
    step->declaration_time = 0;
    if (!is_posted) {
        receive->resident = NULL;
        receive->is_absorber = false;
        message_start(receive);
        peers_flush();
    }
    for (unsigned turns = 1; !body && !step_is_over(step); turns++) {
        step_take_turn(step, turns);
        if (receive->state == MESSAGE_POSTED)
            body = express_listen(receive, receive->tag);
    }
    return body ? body : receive->layout.base;
}

/* Returns where the data is: in `place`, or still in its packet. */
static ALWAYS_INLINE const void *receive_hop(const struct hop *hop, uint8_t tag, void *place,
                                             size_t bytes)
{
    struct step_messages step;
    struct message receive;
    bool may_post = list_is_empty(&hop->lane->arrivals) && !ledger_is_on;
    const void *body = NULL;

    prepare(&receive, hop, tag, place, bytes, &step.completion);
    receive.is_send = receive.invites = receive.has_checksum = false;
    list_init(&receive.in_queue);
    if (likely(may_post)) {
        receive_post_next(&receive);
        body = express_listen(&receive, tag);
    }
    step.receive = &receive;
    return likely(body) ? body : receive_in_turn(&step, may_post);
}

void reduce_short(struct comm *comm, uint8_t tag, void *data, size_t bytes,
                  const struct reduction *reduction)
{
    _Alignas(CACHE_LINE) char scratch[SHORT_REDUCTION_MAX];

    for (const struct hop *hop = likely(comm->hops) ? comm->hops : plan_hops(comm, tag); hop->peer;
         hop++) {
        bool is_sent = !hop->sends || (express_can_send(hop->peer, bytes) &&
                                       express_send(hop->peer, hop->lane, tag, data, bytes));

        /* While the first message is on its way. */
        if (hop == comm->hops)
            call_begin(&comm->calls, tag, bytes, 0);
        if (unlikely(!is_sent))
            send_in_turn(hop, tag, data, bytes);
        if (!hop->receives)
            continue;
        const void *operand = receive_hop(hop, tag, scratch, bytes);

        if (!bytes)
            continue;
        /* Packets are aligned to 8 bytes only. */
        if (unlikely(reduction->element_bytes > 8))
            operand = memmove(scratch, operand, bytes);
        if (hop->action == STEP_COMBINE_LOWER)
            reduction->combine(data, operand, data, bytes);
        else if (hop->action == STEP_COMBINE_HIGHER)
            reduction->combine(data, data, operand, bytes);
        else
            copy_bytes(data, operand, bytes);
    }
}
