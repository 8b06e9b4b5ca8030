/* How many workers this rank has, and where they run. docs/progress.md gives the reasons. */
#pragma once

#include "base/errmsg.h"
#include "base/parse.h"

struct staff {
    size_t workers;
    size_t program_threads; /* as far as can be told */
    size_t spare_threads;
};

extern struct staff staff;

/* After the cards are published. */
bool staff_plan(int thread_level, environment_lookup lookup, struct fault *fault);

struct transport;

/* Whether a worker may come to sleep on this transport's events, now or later. */
bool staff_may_sleep(const struct transport *transport);

/* Starts the workers, if there are to be any. */
bool staff_hire(struct fault *fault);

/* Without the lock. Streams need one, since their program may wait for them outside QMP. */
bool staff_ensure_worker(struct fault *fault);

/* Binds them. Again after the program has narrowed its resources. */
bool staff_place(struct fault *fault);
