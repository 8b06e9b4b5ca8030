/*
 * One declared send or receive. Everything that can be decided or built ahead is, when the message
 * is created; send.c and receive.c then run it any number of times.
 */
#pragma once

#include "base/slab.h"
#include "diag/stats.h"
#include "dt/iter.h"
#include "match/match.h"
#include "regcache/regcache.h"

/* Counts the running messages of a handle, or of a collective's step. */
struct completion {
    size_t pending;
    struct message *refused; /* the first receive that met a message it could not take */
    size_t unlanded;         /* receives on a GPU that are to be unpacked, and have not come yet */
    struct task *waiter;     /* to be woken when one finishes, or NULL */
};

void task_wake(struct task *task);

enum message_state {
    MESSAGE_IDLE,
    MESSAGE_QUEUED,       /* in one of the progress loop's lists, and expecting no frame */
    MESSAGE_OFFERED,      /* a send that waits for INVITE or DONE */
    MESSAGE_POSTED,       /* a receive that waits for EAGER or OFFER */
    MESSAGE_INVITED,      /* a receive whose sender is to move the data */
    MESSAGE_TRANSFERRING, /* the transport has a put or get of it, or a worker a copy */
};

enum cache_use {
    CACHE_UNUSED,
    CACHE_BEFORE_FIRST_START,
    CACHE_BEFORE_SECOND_START, /* which shows that the message is persistent */
    CACHE_LATER,
};

/* How a peer, or the adapter, gets at the buffer. Without a region it has to be copied. */
struct exposure {
    struct region *region;
    struct segment *segment; /* whose region that is, or NULL */
    struct transfer *transfer;
    struct stripes *stripes; /* if it is exposed on further rails too */
    bool is_announced;       /* whether the peer is given the key */
    uint8_t cache_use;       /* enum cache_use */
    struct regcache_user cached;
};

struct message {
    struct peer *peer;
    struct lane *lane;
    struct completion *completion;
    struct message *next_part;
    struct layout layout;
    struct resident *resident; /* if the buffer is on a GPU; the layout is then its staging */
    uint8_t tag;
    bool is_send;
    bool is_eager; /* a send that travels whole in one frame; a receive that takes no other */
    bool invites;  /* a receive that announces itself without waiting for the offer */

    uint8_t state;      /* enum message_state */
    uint8_t owed_frame; /* what it waits to send, while in its peer's backlog */
    uint8_t way;        /* by which it has gone, while its last frame is unsent */
    bool is_placed;     /* its sender has written to the buffer that it invited to */
    uint8_t refused_tag;
    uint8_t transfers_left; /* of our own */
    uint8_t imms;           /* that have come of the peer's stripes */
    uint32_t partner;       /* the token of the message that it has met */
    struct ticket ticket;
    struct list in_queue;
    struct exposure exposure;
    struct parked *met; /* what it found at its start, and leaves for the progress loop */
    struct iter cursor;
    size_t moved;
    uint64_t source; /* of a single copy, in the sender's process */
    size_t accepted_bytes, refused_bytes;

    /* For diagnosis. */
    uint8_t axis; /* on the plus and minus lanes */
    bool is_absorber, has_checksum;
    uint32_t checksum;     /* the sender's */
    uint32_t sum_at_start; /* see inspection.h */
    uint64_t start_time;
};

enum { AXIS_UNKNOWN = UINT8_MAX };

struct message_request {
    struct comm *comm;
    int rank; /* in the communicator */
    enum lane_kind kind;
    bool is_send;
    uint8_t tag;
    uint8_t axis;
};

/* A message's index here is its token on the wire. */
extern struct slab messages;

/* NULL when out of memory. */
struct message *message_create(const struct message_request *request, const struct layout *layout,
                               struct completion *completion);

/* A receive for the library's own use, which is never started and takes no number. */
struct message *message_create_on_lane(struct peer *peer, struct lane *lane,
                                       const struct layout *layout, struct completion *completion);

/* For an idle one, whenever its exposure has changed. */
void message_plan_invitation(struct message *message);

/* What the program has declared. */
const struct layout *message_declared_layout(const struct message *message);

/* Gives an idle message another buffer. With a resident, `layout` is its staging. */
void message_move(struct message *message, const struct layout *layout, struct resident *resident);

/* Unless the connections are closed, it must be idle. */
void message_destroy(struct message *message);

static inline void message_finish_unwatched(struct message *message)
{
    message->state = MESSAGE_IDLE;
    message->completion->pending--;
    if (unlikely(message->completion->waiter))
        task_wake(message->completion->waiter);
}

static inline void message_finish(struct message *message, enum way way)
{
    if (unlikely(ledger_is_on))
        ledger_note_finish(message, way);
    message_finish_unwatched(message);
}

/* For one whose last frame is in the open packet. Its peer must not depend on our next call. */
static inline void message_finish_when_sent(struct message *message, enum way way)
{
    if (likely(!message->peer->may_hold_packets)) {
        message_finish(message, way);
        return;
    }
    message->state = MESSAGE_QUEUED;
    message->way = (uint8_t)way;
    list_append(&message->peer->unsent, &message->in_queue);
    peer_mark_busy(message->peer);
}

/* A send that is offered, or a receive that is posted, is so no more. */
static inline void message_leave_lane(struct message *message)
{
    ticket_queue_remove(message->is_send ? &message->lane->offered : &message->lane->posted,
                        &message->ticket);
}

static inline struct message *message_of_ticket(struct ticket *ticket)
{
    return ticket ? container_of(ticket, struct message, ticket) : NULL;
}

/* The message that a peer's token names. A token that names no such message ends the job. */
static inline struct message *message_of_token(struct peer *peer, uint32_t token,
                                               enum message_state expected)
{
    struct message *message = slab_find(&messages, token);

    if (unlikely(!message || message->peer != peer || message->state != expected))
        protocol_error(peer, "an answer to a message that does not wait for one");
    return message;
}
