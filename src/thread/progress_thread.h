/*
 * Threads that keep messages moving while the program is away. The first runs the progress loop,
 * and each drains its own queue of copies. None ever waits for the lock, since its holder is making
 * progress already, and may share the thread's core.
 */
#pragma once

#include "base/errmsg.h"

#include <sched.h>

/* Whether the first thread sleeps until an interface wakes it. Guarded by the lock. */
extern bool progress_thread_is_armed;

/* With any threads, this makes the lock needed. */
bool progress_threads_start(size_t count, struct errmsg *err);

/* To one hardware thread, or with -1 to `otherwise`. */
bool progress_thread_bind(size_t number, int cpu, const cpu_set_t *otherwise);

/* The hardware thread that it is bound to, or -1. */
int progress_thread_cpu(size_t number);

/* With or without the lock. Copies that are left go to the progress loop. */
void progress_threads_stop(void);

/* Cuts short the first thread's sleep. There has to be one. */
void progress_thread_wake(void);

/* Under the lock, at the job's end: from now on it only lets transports send what they hold. */
void progress_thread_only_flush(void);

COLD void progress_thread_wake_if_needed(void);

/* The program is about to let go of the lock, perhaps leaving work that no interface announces. */
static inline void progress_thread_take_over(void)
{
    if (unlikely(progress_thread_is_armed))
        progress_thread_wake_if_needed();
}
