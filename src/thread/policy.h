/* How many progress threads this rank has, and where they run; see docs/progress.md. */
#pragma once

#include "base/errmsg.h"
#include "base/parse.h"

struct thread_policy {
    size_t count;
    size_t program_threads; /* as far as can be told */
    size_t spare_threads;   /* hardware threads */
    size_t spare_cores;     /* on which the program has no thread */
    bool shares_host;       /* with another rank; known only if it has spare threads */
};

extern struct thread_policy thread_policy;

/* After the process info is published. The count may still fall once the transports are known. */
bool thread_policy_init(int thread_level, environment_lookup lookup, struct errmsg *err);

/* Starts the threads, if there are to be any. */
bool threads_start(struct errmsg *err);

/* Without the lock. Streams need one, since their program may wait for them outside QMP. */
bool threads_start_for_streams(struct errmsg *err);

/* Binds them. Again after the program has narrowed its resources. */
bool threads_bind(struct errmsg *err);
