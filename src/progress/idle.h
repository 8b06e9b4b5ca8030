/*
 * What a rank does while nothing happens. It spins, unless something else wants its core. Nobody
 * tells us that: ranks, threads, other jobs and binding all play a part. So we ask the scheduler,
 * by yielding now and then and seeing whether anyone else ran.
 */
#pragma once

#include "base/compiler.h"

struct idle {
    bool is_oversubscribed;
    uint64_t since; /* 0 after a pass in which something happened */
    uint64_t next_probe;
    uint64_t yields;  /* since the core was found shared; one stray task must not make us sleep */
    long preemptions; /* as last read from the kernel */
};

extern struct idle idle;

static inline void idle_end(void)
{
    idle.since = 0;
}

/* A program that polls has work of its own, and so may its threads, which are never yielded to. */
enum idle_manner { IDLE_STAY_RUNNABLE, IDLE_MAY_SLEEP };

/* May release the lock for a while. */
void idle_back_off(uint64_t now, enum idle_manner manner);
