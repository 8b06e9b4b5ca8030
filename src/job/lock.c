#include "job/lock.h"

#include <sched.h>

/* After this many, the thread ahead of us has probably lost its core, perhaps to us. */
enum { SPINS_BEFORE_YIELD = 64 };

struct lock lock = {.next_ticket = FIRST_SERIAL, .serving = FIRST_SERIAL};

void lock_await(uint32_t ticket)
{
    for (unsigned spins = 0; atomic_load_explicit(&lock.serving, memory_order_acquire) != ticket;
         spins++) {
        if (spins < SPINS_BEFORE_YIELD)
            cpu_relax();
        else
            sched_yield();
    }
}
