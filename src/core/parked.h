/* A copy of a frame that came before the send or receive that it is meant for. */
#pragma once

#include "core/message.h"

struct parked {
    struct ticket ticket;
    struct peer *peer;
    struct lane *lane;
    struct frame *frame;
    struct block *frame_storage; /* if the frame does not fit in `short_frame` */

    /* For an offer whose data is fetched into `data`, so that its sender can go on. */
    struct list in_absorbable;
    struct message *absorber;
    struct block *data;
    struct completion absorption;

    uint64_t short_frame[12];
};

/* Running out of memory ends the job: a frame cannot be put back. */
struct parked *park(struct peer *peer, struct lane *lane, struct list *list,
                    const struct frame *frame);

/* Has the progress loop absorb the offer that a plea is about, if it is still parked. */
void parked_on_plea(struct peer *peer, const struct frame *plea);

/* Takes the frame with this number out of the list, if it is there. */
struct parked *parked_claim(struct list *list, uint32_t number);

void parked_free(struct parked *parked);
void parked_discard_all(struct list *list);

/* For arrivals whose communicator is gone: frees what their senders wait for or were charged. */
void parked_dismiss_all(struct list *arrivals);
void parked_send_dismissals(struct peer *peer);

/* The next offer of this peer to fetch now, with its absorber made ready; or NULL. */
struct parked *parked_next_to_absorb(struct peer *peer);
