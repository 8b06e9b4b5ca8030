#include "match/match.h"

#include "match/unexpected.h"

#include <qmp.h>

static struct slab records = SLAB_OF(struct comm_peer);
static struct hash_table by_comm_and_peer = HASH_EMPTY_AT(by_comm_and_peer);

static uint64_t key_of(const struct comm *comm, const struct peer *peer)
{
    return (uint64_t)slab_index(comm) << 32 | (uint32_t)peer->rank;
}

static uint32_t seq_at(const struct list *node)
{
    return container_of(node, struct seq_node, node)->seq;
}

struct seq_node *seq_list_search(struct seq_list *list, uint32_t seq)
{
    struct list *head = &list->list, *place = list->finger;

    while (place != head && serial_before(seq, seq_at(place)))
        place = place->previous;
    while (place->next != head && !serial_before(seq, seq_at(place->next)))
        place = place->next;
    list->finger = place;
    return place != head && seq_at(place) == seq ? container_of(place, struct seq_node, node)
                                                 : NULL;
}

static void match_queue_init(struct match_queue *queue, uint64_t id)
{
    queue->id = id;
    queue->next_send = queue->next_recv = FIRST_SERIAL;
    queue->keyless_cts = 0;
    list_init(queue->sends.finger = &queue->sends.list);
    list_init(queue->posted.finger = &queue->posted.list);
    list_init(&queue->unexpected);
    list_init(&queue->unexpected_cts);
    list_init(queue->checksums.finger = &queue->checksums.list);
    list_init(&queue->reserved[false]);
    list_init(&queue->reserved[true]);
}

static struct comm_peer *comm_peer_create(struct peer *peer, struct comm *comm)
{
    struct comm_peer *created = slab_take(&records);

    if (!created)
        return NULL;
    *created = (struct comm_peer){.comm_id = comm->id, .comm = comm, .peer = peer};
    for (uint64_t kind = 0; kind < MATCH_KINDS; kind++)
        match_queue_init(&created->queues[kind], comm->id + kind);
    list_append(&comm->peers, &created->in_comm);
    hash_insert(&by_comm_and_peer, &created->by_comm_and_peer, key_of(comm, peer));
    return created;
}

struct comm_peer *comm_peer_search(struct peer *peer, uint64_t comm_id)
{
    struct comm *comm = comm_find(comm_id);

    if (!comm)
        return NULL;
    struct hash_node *node = hash_find(&by_comm_and_peer, key_of(comm, peer));

    return peer->last_comm = node ? container_of(node, struct comm_peer, by_comm_and_peer)
                                  : comm_peer_create(peer, comm);
}

struct match_queue *match_queue_missing(uint64_t id)
{
    if (comm_find(id - id % MATCH_KINDS))
        fatal(QMP_NOMEM_ERR, "out of memory for a message that has just arrived");
    return NULL;
}

void comm_peer_destroy(struct comm_peer *comm_peer)
{
    for (size_t kind = 0; kind < MATCH_KINDS; kind++) {
        unexpected_free_all(&comm_peer->queues[kind].unexpected);
        unexpected_free_all(&comm_peer->queues[kind].unexpected_cts);
        unexpected_drop_checksums(&comm_peer->queues[kind], true);
    }
    if (comm_peer->peer->last_comm == comm_peer)
        comm_peer->peer->last_comm = NULL;
    hash_remove(&by_comm_and_peer, &comm_peer->by_comm_and_peer);
    list_remove(&comm_peer->in_comm);
    slab_give(&records, comm_peer);
}
