/*
 * Matching. The k-th send started on a lane meets the k-th receive started on it, so each side
 * numbers its starts, and a frame finds its partner by that number: nearly always at a list's head.
 */
#pragma once

#include "match/comm.h"
#include "peer/peer.h"

enum lane_kind { LANE_PLUS, LANE_MINUS, LANE_PLAIN, LANE_COLLECTIVE, LANE_KINDS };

/* A member of one of a lane's lists, which are in order of number. */
struct ticket {
    struct list node;
    uint32_t number;
};

/* A list that remembers where its last long search has ended, since the next is seldom far off. */
struct ticket_queue {
    struct list list;
    struct list *finger; /* a member, or the list itself */
};

/* Both directions between this rank and one peer, for one communicator and kind. */
struct lane {
    uint64_t id;
    uint32_t next_send, next_receive;
    struct ticket_queue offered; /* our sends that wait for the peer's answer */
    struct ticket_queue posted;  /* our receives that wait for their message */
    struct list arrivals;        /* the peer's messages that wait for our receive, parked */
    struct list invites;         /* the peer's invitations that wait for our send, parked */
    struct list gated[2]; /* the numbers of our receives, and sends, that wait for a GPU to start */
};

struct channel {
    uint64_t comm_id;
    struct lane lanes[LANE_KINDS];
    struct comm *comm;
    struct peer *peer;
    struct list in_comm;
    struct hash_node by_comm_and_peer;
};

/* Makes the channel if need be. NULL if there is no such communicator, or no memory. */
struct channel *channel_search(struct peer *peer, uint64_t id);

/* No further receive will start on it. */
void channel_close(struct channel *channel);
void channel_destroy(struct channel *channel);

static inline struct lane *lane_of(struct peer *peer, uint64_t id)
{
    uint64_t kind = id % LANE_KINDS;
    struct channel *channel = peer->channel;

    if (unlikely(!channel || channel->comm_id != id - kind))
        channel = channel_search(peer, id - kind);
    return likely(channel) ? &channel->lanes[kind] : NULL;
}

COLD struct lane *lane_missing(uint64_t id);

/*
 * NULL for a communicator that has been freed here. No frame comes for one that does not exist
 * yet, since the members of a new communicator meet before any of them uses it.
 */
static inline struct lane *frame_lane(struct peer *peer, const struct frame *frame)
{
    struct lane *lane = lane_of(peer, frame->lane);

    return likely(lane) ? lane : lane_missing(frame->lane);
}

static inline struct channel *lane_channel(struct lane *lane)
{
    return container_of(lane - lane->id % LANE_KINDS, struct channel, lanes);
}

static inline struct ticket *ticket_find(const struct list *list, uint32_t number)
{
    list_for_each(node, list) {
        struct ticket *ticket = container_of(node, struct ticket, node);

        if (likely(!serial_before(ticket->number, number)))
            return ticket->number == number ? ticket : NULL;
    }
    return NULL;
}

static inline uint32_t lane_take_number(struct lane *lane, bool is_send)
{
    return is_send ? lane->next_send++ : lane->next_receive++;
}

/* Whether our send or receive with this number is still to be launched. */
static inline bool lane_awaits(const struct lane *lane, bool is_send, uint32_t number)
{
    return !serial_before(number, is_send ? lane->next_send : lane->next_receive) ||
           ticket_find(&lane->gated[is_send], number);
}

/* Whether our receive with this number has not started, and never can. */
static inline bool lane_never_receives(struct lane *lane, uint32_t number)
{
    return lane_channel(lane)->comm->is_closed && !serial_before(number, lane->next_receive);
}

struct ticket *ticket_queue_search(struct ticket_queue *queue, uint32_t number);

static inline struct ticket *ticket_queue_find(struct ticket_queue *queue, uint32_t number)
{
    if (list_is_empty(&queue->list))
        return NULL;
    struct ticket *first = container_of(queue->list.next, struct ticket, node);

    return likely(first->number == number) ? first : ticket_queue_search(queue, number);
}

/* The ticket need not be a member. */
static inline void ticket_queue_remove(struct ticket_queue *queue, struct ticket *ticket)
{
    if (unlikely(queue->finger == &ticket->node))
        queue->finger = ticket->node.previous;
    list_remove(&ticket->node);
}

/* Nothing here relies on frames arriving in the order of their numbers. */
static inline void ticket_insert(struct list *list, struct ticket *ticket)
{
    struct list *place = list->previous;

    while (place != list &&
           serial_before(ticket->number, container_of(place, struct ticket, node)->number))
        place = place->previous;
    list_insert_after(place, &ticket->node);
}
