/* The one loop that moves every message. Whoever waits for anything runs it. */
#pragma once

#include "proto/request.h"

/* One pass over the interfaces and the work that is owed. Returns whether anything happened. */
bool progress(void);

/* Only the part of a pass that takes in what has arrived. */
bool progress_listen(void);

/* One pass for a program that polls. If that was in vain it may give the core away, but not sleep.
 */
void progress_poll(const struct completion *completion);

enum visit {
    VISIT_NOT_NEEDED, /* the program is at it, or has just been */
    VISIT_MOVED,
    VISIT_IN_VAIN,
    VISIT_ON_CALL, /* a GPU may be done, or a stream be ready, at any moment */
    VISIT_ARMED,   /* in vain, and the interfaces' descriptors will announce the next work */
};

/* For a worker: passes for as long as they achieve something, and nobody wants the lock. */
enum visit progress_visit(bool may_arm);

/* Whether nothing more can happen until something arrives. */
bool progress_is_quiet(void);

/* At the job's end: from now on a visit only lets the transports get rid of what they hold. */
void progress_only_transports(void);

/* One turn of a wait. Other threads may take the lock in between. */
void progress_turn(void);

/* Handles what a poll has returned, failure included, and flushes the answers. */
void progress_take_events(struct iface *iface, const struct event events[], int count);
