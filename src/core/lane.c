#include "core/lane.h"

#include "base/slab.h"
#include "core/parked.h"

#include <qmp.h>

static struct slab channels = SLAB_OF(struct channel);

static struct channel *channel_create(struct peer *peer, uint64_t id)
{
    struct comm *comm = comm_find(id);
    struct channel *channel = comm ? slab_take(&channels) : NULL;

    if (!channel)
        return NULL;
    *channel = (struct channel){.comm_id = id, .comm = comm, .peer = peer};
    for (uint64_t kind = 0; kind < LANE_KINDS; kind++) {
        struct lane *lane = &channel->lanes[kind];

        lane->id = id + kind;
        lane->next_send = lane->next_receive = FIRST_SERIAL;
        list_init(&lane->offered);
        list_init(&lane->posted);
        list_init(&lane->arrivals);
        list_init(&lane->invites);
        list_init(&lane->gated[false]);
        list_init(&lane->gated[true]);
    }
    list_append(&comm->channels, &channel->in_comm);
    return channel;
}

static struct channel *unlink_channel(struct peer *peer, uint64_t id)
{
    for (struct channel **place = &peer->channels; *place; place = &(*place)->next) {
        struct channel *channel = *place;

        if (channel->comm_id == id) {
            *place = channel->next;
            return channel;
        }
    }
    return NULL;
}

struct channel *channel_search(struct peer *peer, uint64_t id)
{
    struct channel *channel = unlink_channel(peer, id);

    if (!channel)
        channel = channel_create(peer, id);
    if (channel) {
        channel->next = peer->channels;
        peer->channels = channel;
    }
    return channel;
}

struct lane *lane_missing(uint64_t id)
{
    if (comm_find(id - id % LANE_KINDS))
        fatal(QMP_NOMEM_ERR, "out of memory for a message that has just arrived");
    return NULL;
}

void channel_destroy(struct channel *channel)
{
    for (size_t kind = 0; kind < LANE_KINDS; kind++) {
        parked_dismiss_all(&channel->lanes[kind].arrivals);
        parked_discard_all(&channel->lanes[kind].invites);
    }
    unlink_channel(channel->peer, channel->comm_id);
    list_remove(&channel->in_comm);
    slab_give(&channels, channel);
}
