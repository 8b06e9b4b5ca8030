/*
 * Threads that keep messages moving while the program is away. The first runs the progress loop,
 * and each drains its own queue of chores. None ever waits for the lock, since its holder is making
 * progress already, and may share the worker's core.
 */
#pragma once

#include "base/errmsg.h"

#include <sched.h>

/* Whether the first worker sleeps until an interface wakes it. Guarded by the lock. */
extern bool worker_is_armed;

/* With any workers, this makes the lock needed. */
bool progress_threads_start(size_t count, struct errmsg *err);

/* To one hardware thread, or with -1 to `otherwise`. */
bool progress_thread_bind(size_t number, int cpu, const cpu_set_t *otherwise);

/* The hardware thread that it is bound to, or -1. */
int progress_thread_cpu(size_t number);

/* With or without the lock. Chores that are left go to the progress loop. */
void progress_threads_stop(void);

/* Cuts short the first worker's nap. There has to be one. */
void progress_thread_wake(void);

/* Under the lock. */
void worker_rouse(void);
COLD void worker_rouse_if_needed(void);

/* The program is about to let go of the lock, perhaps leaving work that no interface announces. */
static inline void progress_thread_take_over(void)
{
    if (unlikely(worker_is_armed))
        worker_rouse_if_needed();
}
