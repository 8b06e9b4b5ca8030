/*
 * Deferred work: the copies that are too long to make under the lock. A worker that meets one puts
 * it into some worker's queue, from which it is run without the lock. The progress loop then ends
 * its message, and a waiting program lends a hand.
 */
#pragma once

#include "proto/request.h"

struct copy {
    struct iter to, from;
    size_t bytes;
    bool streams;
};

static inline void copy_run(struct copy *copy)
{
    (copy->streams ? iter_copy_nt : iter_copy)(&copy->to, &copy->from, copy->bytes);
}

struct chores {
    bool is_delegating;  /* while a worker runs the progress loop */
    struct list running; /* queued or under way */
};

extern struct chores chores;

/* `on_work` is called, under the lock, when a queue has got a chore. */
void chores_open(size_t queue_count, void (*on_work)(size_t queue));

#define CHORE_BYTES_MIN (32 * KIB)

static inline bool chores_want(size_t bytes)
{
    return unlikely(chores.is_delegating) && bytes >= CHORE_BYTES_MIN;
}

/*
 * False if there are too many already. The peer's side of the copy lies in its mapped `region`, and
 * has `run_count` runs, which need not outlive the call.
 */
bool chore_submit(struct message *message, const struct copy *copy, const char *region,
                  size_t run_count);

/* Without the lock: runs a bundle from the head of a queue, and returns its size. */
size_t chores_run_bundle(size_t queue);

/* For the progress loop. Returns whether one has ended. */
bool chores_advance(void);
