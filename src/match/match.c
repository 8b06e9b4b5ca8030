#include "match/match.h"

#include "base/slab.h"
#include "match/unexpected.h"

#include <qmp.h>

static struct slab channels = SLAB_OF(struct channel);
static struct hash_table channel_index = HASH_EMPTY_AT(channel_index);

static uint64_t key_of(const struct comm *comm, const struct peer *peer)
{
    return (uint64_t)slab_index(comm) << 32 | (uint32_t)peer->rank;
}

static void ticket_queue_init(struct ticket_queue *queue)
{
    list_init(&queue->list);
    queue->finger = &queue->list;
}

static uint32_t number_at(const struct list *node)
{
    return container_of(node, struct ticket, node)->number;
}

struct ticket *ticket_queue_search(struct ticket_queue *queue, uint32_t number)
{
    struct list *head = &queue->list, *place = queue->finger;

    while (place != head && serial_before(number, number_at(place)))
        place = place->previous;
    while (place->next != head && !serial_before(number, number_at(place->next)))
        place = place->next;
    queue->finger = place;
    return place != head && number_at(place) == number ? container_of(place, struct ticket, node)
                                                       : NULL;
}

static struct channel *channel_create(struct peer *peer, struct comm *comm)
{
    struct channel *channel = slab_take(&channels);

    if (!channel)
        return NULL;
    *channel = (struct channel){.comm_id = comm->id, .comm = comm, .peer = peer};
    for (uint64_t kind = 0; kind < LANE_KINDS; kind++) {
        struct lane *lane = &channel->lanes[kind];

        lane->id = comm->id + kind;
        lane->next_send = lane->next_receive = FIRST_SERIAL;
        ticket_queue_init(&lane->offered);
        ticket_queue_init(&lane->posted);
        list_init(&lane->arrivals);
        list_init(&lane->invites);
        list_init(&lane->gated[false]);
        list_init(&lane->gated[true]);
    }
    list_append(&comm->channels, &channel->in_comm);
    hash_insert(&channel_index, &channel->by_comm_and_peer, key_of(comm, peer));
    return channel;
}

struct channel *channel_search(struct peer *peer, uint64_t id)
{
    struct comm *comm = comm_find(id);

    if (!comm)
        return NULL;
    struct hash_node *node = hash_find(&channel_index, key_of(comm, peer));

    return peer->channel = node ? container_of(node, struct channel, by_comm_and_peer)
                                : channel_create(peer, comm);
}

struct lane *lane_missing(uint64_t id)
{
    if (comm_find(id - id % LANE_KINDS))
        fatal(QMP_NOMEM_ERR, "out of memory for a message that has just arrived");
    return NULL;
}

void channel_close(struct channel *channel)
{
    for (size_t kind = 0; kind < LANE_KINDS; kind++)
        parked_dismiss_unmatched(&channel->lanes[kind]);
}

void channel_destroy(struct channel *channel)
{
    for (size_t kind = 0; kind < LANE_KINDS; kind++) {
        parked_discard_all(&channel->lanes[kind].arrivals);
        parked_discard_all(&channel->lanes[kind].invites);
    }
    if (channel->peer->channel == channel)
        channel->peer->channel = NULL;
    hash_remove(&channel_index, &channel->by_comm_and_peer);
    list_remove(&channel->in_comm);
    slab_give(&channels, channel);
}
