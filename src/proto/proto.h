/*
 * The two halves of the protocol, as the handles and the progress loop see them.
 *
 * A small message is one EAGER frame. Otherwise the sender OFFERs, and the receiver either fetches
 * the data and says DONE, or INVITEs the sender to move it. A receive may also invite unasked.
 * One rule settles crossings: a sender answers every invitation that is long enough, so a receiver
 * that has invited leaves the data alone.
 */
#pragma once

#include "proto/request.h"

/* Messages that met a parked frame at their start, and copy only once the starts are published. */
extern struct list deferred_messages;

void send_launch(struct message *message);
/* Whatever the eager limit and the allowance say. */
void send_eagerly(struct message *message);
void send_on_invite(struct peer *peer, const struct frame *frame);
void send_on_dismissal(struct peer *peer, const struct frame *frame);
void send_on_done(struct peer *peer, const struct frame *frame);
void send_as_chunks(struct message *message);
void send_on_copied(struct message *message);
/*
 * Asks the receiver to absorb the send, if it is short enough and only waits for its receive. False
 * if it is too early to say, or the connection is full.
 */
bool send_plead(struct message *message);
void send_resume(struct message *message);
/* Sends the frame that it owes; false if the connection is full. */
bool send_emit(struct message *message);
/* Sends a few chunks of the peer's streams; false if none went. */
bool send_chunks(struct peer *peer);

void receive_launch(struct message *message);
void receive_on_eager(struct peer *peer, const struct frame *frame);
void receive_on_offer(struct peer *peer, const struct frame *frame);
void receive_on_chunk(struct peer *peer, const struct frame *frame);
void receive_on_placed(struct peer *peer, const struct frame *frame);
void receive_on_imm(struct peer *peer, uint32_t imm);
/* Answers the offer that it has accepted by leaving the data to the sender. */
void receive_invite(struct message *message);
void receive_on_fetched(struct message *message);
/* False while the data that it waits for is still being absorbed. */
bool receive_resume(struct message *message);
bool receive_emit(struct message *message);
void receive_absorb(struct message *absorber, const struct frame *offer);

/* Starts a receive that does not invite, on a lane on which nothing is parked. */
static inline void receive_post_next(struct message *message)
{
    message->state = MESSAGE_POSTED;
    message->ticket.number = message->lane->next_receive++;
    list_append(&message->lane->posted.list, &message->ticket.node);
}

/* The number fixes which message this one meets. */
static inline void message_take_number(struct message *message)
{
    message->ticket.number = lane_take_number(message->lane, message->is_send);
}

/* A message of the program that is launched later keeps its place with this ticket until then. */
static inline void message_gate(struct message *message, struct ticket *gate)
{
    gate->number = message->ticket.number;
    ticket_insert(&message->lane->gated[message->is_send], gate);
}

static inline void message_launch(struct message *message)
{
    if (message->is_send)
        send_launch(message);
    else
        receive_launch(message);
}

static inline void message_start(struct message *message)
{
    message_take_number(message);
    message_launch(message);
}

static inline void message_join_backlog(struct message *message)
{
    list_append(&message->peer->backlog, &message->in_queue);
    peer_mark_busy(message->peer);
}

static inline void message_defer(struct message *message, struct parked *met)
{
    message->state = MESSAGE_QUEUED;
    message->met = met;
    list_append(&deferred_messages, &message->in_queue);
    peers_need_whole_turn();
}
