/* The one loop that moves every message. Whoever waits for anything runs it. */
#pragma once

#include "peer/packet.h"

/* How the loop calls the layers above it, beside their hooks. init/handlers.c has the table. */
struct progress_handlers {
    void (*frames[FRAME_TYPES])(struct peer *peer, const struct frame *frame);
    void (*on_immediate)(struct peer *peer, uint32_t imm);
    void (*on_transferred)(void *owner);
    void (*in_wait)(void); /* with job.uses_gpus, on the program's threads; it may drop the lock */
    void (*timers[4])(uint64_t now); /* about once a millisecond; NULL after the last */
};

extern struct progress_handlers progress_handlers;

/* Of waits and tests, by the program's threads. */
extern unsigned progress_turns;

/* One pass over the interfaces and the hooks. Returns whether anything happened. */
bool progress(void);

/* Only the part of a pass that takes in what has arrived. */
bool progress_poll(void);
bool progress_poll_iface(struct iface *iface);

/* The same, but again while polls come back full. */
void progress_drain(void);

/* Handles what a poll has returned, failure included, and flushes the answers. */
void progress_dispatch(struct iface *iface, const struct event events[], int count);

/* Runs the timers if they are due. */
void progress_tick(uint64_t now);

/* Whether nothing more can happen until something arrives. */
bool progress_is_quiet(void);

/* One pass for a program that tests. With work still `pending` it may yield, but not sleep. */
void progress_test(const size_t *pending);

/* One turn of a wait. Other threads may take the lock in between. */
void progress_turn(void);

/* Every wait. `watch`, which may be NULL, is for what is done about a wait that lasts. */
static ALWAYS_INLINE void progress_wait(void *awaited, bool (*is_over)(void *awaited),
                                        void (*watch)(void *awaited), unsigned turns_per_watch)
{
    for (unsigned turns = 1; !is_over(awaited); turns++) {
        if (watch && unlikely(turns % turns_per_watch == 0))
            watch(awaited);
        progress_turn();
    }
}
