/*
 * A transport that does all that transport.h allows, and verbs may do, as awkwardly as it can. The
 * linker puts it in the place of shm, which still carries its packets.
 *
 *   - A connection comes up late. It has one to three credits, and its packets may be tiny.
 *   - Packets, immediates and completions are each held back, and so overtake one another.
 *   - A packet is spoilt at the next poll.
 *   - Puts and gets go in slices, forwards or backwards, several at once, and end in any order.
 *   - Each slice checks that the region is still registered, with the right that it needs.
 *   - The body of a zero-copy packet must stay as it is until the send ends, which is late.
 *   - Registration fails now and then.
 *
 * TEST_SEED chooses the limits and the random choices. TEST_FLIP=packet or transfer makes rank 1
 * flip one bit.
 */
#pragma once

#include "base/list.h"
#include "check.h"
#include "transport.h"

struct simulated_conn {
    struct conn base;
    struct conn *below;
    int pid;
    unsigned polls_until_up, credits, owed_credits;
    struct header *reserved;
    struct list packets, imms; /* that have arrived, and are held back */
};

extern uint64_t rng;

static inline bool one_in(size_t count)
{
    return random_below(&rng, count) == 0;
}

/* Whether this is the time for TEST_FLIP. */
bool is_due_to_flip(const char *what);

/* False without a credit. */
bool send_imm(struct simulated_conn *conn, uint32_t imm);

/* ---- transfers.c ---- */

struct region *simulated_register(struct iface *iface, const struct memory_range *range,
                                  unsigned access);
void simulated_deregister(struct region *base);
struct transfer *simulated_prepare(struct conn *conn, const struct transfer_plan *plan);
void simulated_release(struct transfer *transfer);
bool simulated_put(struct transfer *transfer, const struct remote_buffer *to, uint32_t imm);
bool simulated_get(struct transfer *transfer, const struct remote_buffer *from, size_t bytes);
bool simulated_send_zcopy(struct transfer *transfer, struct packet_head head);

/* Moves some slices. Returns whether it has made an event. */
bool transfers_go_on(struct event *event);
void transfers_abandon(void);
void transfers_check_all_released(void);
