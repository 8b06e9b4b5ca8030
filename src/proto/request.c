#include "proto/request.h"

#include "accel/gpu_request.h"
#include "job/job.h"
#include "match/unexpected.h"
#include "proto/rndv_rdma.h"

struct slab messages = SLAB_OF(struct message);

/* The offer is needed to check a collective's operation and length, and for its checksum. */
void message_plan_invitation(struct message *message)
{
    message->invites = !message->is_send && message->exposure.is_announced &&
                       message->layout.bytes >= peer_capabilities(message->peer)->put_bytes &&
                       message->tag == TAG_PROGRAM && !job.trailer_bytes;
}

/* Chooses the protocol, as far as one side can. */
static inline void plan(struct message *message)
{
    const struct capabilities *can = peer_capabilities(message->peer);
    size_t bytes = message->layout.bytes;

    message->exposure = (struct exposure){0};
    message->is_eager = message->is_send;
    message->invites = false;
    if (bytes <= can->eager_bytes)
        return;
    expose(message);
    message->is_eager &=
        !message->exposure.region && !message->exposure.cache_use && bytes <= can->packet_payload;
    message_plan_invitation(message);
}

static inline struct message *create(struct peer *peer, struct lane *lane, bool is_send,
                                     uint8_t tag, const struct layout *layout,
                                     struct completion *completion)
{
    struct message *message = slab_take(&messages);

    if (unlikely(!message))
        return NULL;
    message->peer = peer;
    message->lane = lane;
    message->completion = completion;
    message->next_part = NULL;
    message->layout = layout_share(layout);
    message->resident = NULL;
    message->tag = tag;
    message->is_send = is_send;
    message->state = MESSAGE_IDLE;
    message->met = NULL;
    message->is_absorber = message->has_checksum = false;
    list_init(&message->ticket.node);
    list_init(&message->in_queue);
    plan(message);
    return message;
}

struct message *message_create(const struct message_request *request, const struct layout *layout,
                               struct completion *completion)
{
    struct peer *peer = peer_of(comm_member(request->comm, request->rank));
    struct lane *lane = lane_of(peer, request->comm->id + request->kind);

    if (unlikely(!lane))
        return NULL;
    struct message *message =
        create(peer, lane, request->is_send, request->tag, layout, completion);

    if (likely(message))
        message->axis = request->axis;
    return message;
}

struct message *message_create_on_lane(struct peer *peer, struct lane *lane,
                                       const struct layout *layout, struct completion *completion)
{
    struct message *absorber = create(peer, lane, false, TAG_PROGRAM, layout, completion);

    if (absorber) {
        absorber->is_absorber = true;
        absorber->axis = AXIS_UNKNOWN;
    }
    return absorber;
}

const struct layout *message_declared_layout(const struct message *message)
{
    return message->resident ? &message->resident->mirror.layout : &message->layout;
}

static inline void leave_buffer(struct message *message)
{
    if (unlikely(message->resident))
        resident_destroy(message->resident);
    if (message->exposure.region || message->exposure.cache_use)
        unexpose(message);
    layout_release(&message->layout);
}

void message_move(struct message *message, const struct layout *layout, struct resident *resident)
{
    struct layout kept = layout_share(layout);

    leave_buffer(message);
    message->layout = kept;
    message->resident = NULL;
    plan(message);
    if (resident)
        resident_attach(resident, message);
}

static COLD void abandon(struct message *message)
{
    if (list_is_linked(&message->ticket.node))
        message_leave_lane(message);
    list_remove(&message->in_queue);
    if (message->met)
        parked_free(message->met);
}

void message_destroy(struct message *message)
{
    if (unlikely(message->state != MESSAGE_IDLE))
        abandon(message);
    leave_buffer(message);
    slab_give(&messages, message);
}
