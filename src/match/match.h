/*
 * Matching. The k-th send started in a match queue meets the k-th receive started in it. So each
 * side gives its starts sequence numbers, and a frame finds its partner by that number: nearly
 * always at the head of a list.
 */
#pragma once

#include "match/comm.h"

enum match_kind { MATCH_PLUS, MATCH_MINUS, MATCH_PLAIN, MATCH_COLLECTIVE, MATCH_KINDS };

/* A member of one of a match queue's lists, which are in order of sequence number. */
struct seq_node {
    struct list node;
    uint32_t seq;
};

/* A list that remembers where its last long search has ended, since the next is seldom far off. */
struct seq_list {
    struct list list;
    struct list *finger; /* a member, or the list itself */
};

/* Both directions between this rank and one peer, for one communicator and kind. */
struct match_queue {
    uint64_t id; /* the communicator's, plus the kind */
    uint32_t next_send, next_recv;
    uint8_t keyless_cts;        /* in a row, for sends that could have been put; see rndv.h */
    struct seq_list sends;      /* ours that wait for an answer to their RTS */
    struct seq_list posted;     /* our receives that wait for their message */
    struct list unexpected;     /* the peer's EAGER and RTS frames that wait for our receive */
    struct list unexpected_cts; /* the peer's CTS frames that wait for our send */
    struct seq_list checksums;  /* of the peer's messages, with QMP_CHECKSUM */
    struct list reserved[2];    /* numbers of our receives, and sends, that will start later */
};

/* A communicator's match queues for one peer. */
struct comm_peer {
    uint64_t comm_id;
    struct match_queue queues[MATCH_KINDS];
    struct comm *comm;
    struct peer *peer;
    struct list in_comm;
    struct hash_node by_comm_and_peer;
};

/* Makes it if need be. NULL if there is no such communicator, or no memory. */
struct comm_peer *comm_peer_search(struct peer *peer, uint64_t comm_id);
void comm_peer_destroy(struct comm_peer *comm_peer);

static inline struct match_queue *match_queue_of(struct peer *peer, uint64_t id)
{
    uint64_t kind = id % MATCH_KINDS;
    struct comm_peer *found = peer->last_comm;

    if (unlikely(!found || found->comm_id != id - kind))
        found = comm_peer_search(peer, id - kind);
    return likely(found) ? &found->queues[kind] : NULL;
}

COLD struct match_queue *match_queue_missing(uint64_t id);

/*
 * NULL for a communicator that has been freed here. No frame comes for one that does not exist
 * yet, since the members of a new communicator meet before any of them uses it.
 */
static inline struct match_queue *match_queue_for(struct peer *peer, const struct frame *frame)
{
    struct match_queue *queue = match_queue_of(peer, frame->match_id);

    return likely(queue) ? queue : match_queue_missing(frame->match_id);
}

static inline struct comm_peer *match_queue_owner(struct match_queue *queue)
{
    return container_of(queue - queue->id % MATCH_KINDS, struct comm_peer, queues);
}

static inline struct seq_node *seq_find(const struct list *list, uint32_t seq)
{
    list_for_each(node, list) {
        struct seq_node *each = container_of(node, struct seq_node, node);

        if (likely(!serial_before(each->seq, seq)))
            return each->seq == seq ? each : NULL;
    }
    return NULL;
}

/* Nothing here relies on frames arriving in the order of their numbers. */
static inline void seq_insert(struct list *list, struct seq_node *added)
{
    struct list *place = list->previous;

    while (place != list &&
           serial_before(added->seq, container_of(place, struct seq_node, node)->seq))
        place = place->previous;
    list_insert_after(place, &added->node);
}

struct seq_node *seq_list_search(struct seq_list *list, uint32_t seq);

static inline struct seq_node *seq_list_find(struct seq_list *list, uint32_t seq)
{
    if (list_is_empty(&list->list))
        return NULL;
    struct seq_node *first = container_of(list->list.next, struct seq_node, node);

    return likely(first->seq == seq) ? first : seq_list_search(list, seq);
}

/* The node need not be a member. */
static inline void seq_list_remove(struct seq_list *list, struct seq_node *removed)
{
    if (unlikely(list->finger == &removed->node))
        list->finger = removed->node.previous;
    list_remove(&removed->node);
}

static inline uint32_t match_take_seq(struct match_queue *queue, bool is_send)
{
    return is_send ? queue->next_send++ : queue->next_recv++;
}

/* Until `place` is unlinked, frames for this number, which has been taken, are unexpected. */
static inline void match_reserve(struct match_queue *queue, bool is_send, struct seq_node *place,
                                 uint32_t seq)
{
    place->seq = seq;
    seq_insert(&queue->reserved[is_send], place);
}

/* Whether our send or receive with this number is still to start. */
static inline bool match_is_ahead(const struct match_queue *queue, bool is_send, uint32_t seq)
{
    return !serial_before(seq, is_send ? queue->next_send : queue->next_recv) ||
           seq_find(&queue->reserved[is_send], seq);
}
