/* A copy of a frame that came before the send or receive that it is meant for. */
#pragma once

#include "proto/request.h"

/* Only an offer leaves the first state; see absorption.h. */
enum absorption_state {
    ABSORPTION_NONE,
    ABSORPTION_POSSIBLE, /* among the peer's fresh offers */
    ABSORPTION_INDEXED,  /* where a plea can find it */
    ABSORPTION_WANTED,   /* among the peer's absorbable ones */
    ABSORPTION_RUNNING,  /* among the peer's absorbing ones */
    ABSORPTION_DONE,
};

struct parked {
    struct ticket ticket;
    struct peer *peer;
    struct lane *lane; /* NULL for an arrival that is dismissed as it comes */
    struct frame *frame;
    struct block *frame_storage; /* if the frame does not fit in `short_frame` */

    /* What an eager message is charged to. */
    enum { ON_NOTHING, ON_ALLOWANCE, ON_BUDGET } account;

    enum absorption_state absorption;
    union {
        struct list in_peer;
        struct hash_node in_index;
    };
    struct message *absorber;
    struct block *data;
    struct completion completion; /* the absorber's */
    bool is_dismissed;            /* while it was being absorbed */

    uint64_t short_frame[12];
};

/* Running out of memory ends the job: a frame cannot be put back. */
struct parked *park(struct peer *peer, struct lane *lane, struct list *list,
                    const struct frame *frame);

COLD _Noreturn void parked_out_of_memory(const struct peer *peer);

/* An eager message or an offer, for a receive that has not started. */
void park_arrival(struct peer *peer, struct lane *lane, const struct frame *frame);

/* One that no receive will ever meet. */
void dismiss_arrival(struct peer *peer, const struct frame *frame);

/* Takes the frame with this number out of the list, if it is there. */
struct parked *parked_claim(struct list *list, uint32_t number);

void parked_free(struct parked *parked);
void parked_discard_all(struct list *list);

/*
 * For a lane on which no further receive will start: drops the arrivals that were waiting for one,
 * and frees what their senders wait for or were charged.
 */
void parked_dismiss_unmatched(struct lane *lane);
void parked_send_dismissals(struct peer *peer);
