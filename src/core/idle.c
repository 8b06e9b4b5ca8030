#include "core/idle.h"

#include "base/clock.h"
#include "base/counters.h"
#include "core/job.h"
#include "core/lock.h"

#include <sched.h>
#include <sys/resource.h>

/* Waits shorter than this never enter the kernel on a core of their own. */
#define FIRST_PROBE (100 * MICROSECOND)
#define PROBE_INTERVAL_MAX (4 * MILLISECOND)

/* A rank that yields still counts as load, which keeps busy ranks from spreading over the cores. */
#define WAIT_BEFORE_SLEEP (2 * MILLISECOND)
#define NAP (100 * MICROSECOND)

enum { YIELDS_PER_REVIEW = 64, YIELDS_BEFORE_SLEEP = 2 * YIELDS_PER_REVIEW };

struct idle idle;

static void give_core_away(bool sleep)
{
    counter_add(COUNTER_YIELDS, 1);
    lock_release();
    if (sleep)
        nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    else
        sched_yield();
    lock_acquire();
}

/* A yield that lets another task run counts as an involuntary switch. */
static void review_crowding(void)
{
    struct rusage usage;

    if (job.settings.yield != SETTING_AUTO || getrusage(RUSAGE_THREAD, &usage) != 0) {
        idle.is_crowded = job.settings.yield != 0;
        return;
    }
    idle.is_crowded = usage.ru_nivcsw != idle.preemptions;
    idle.preemptions = usage.ru_nivcsw;
}

void idle_rest(uint64_t now, enum idle_manner manner)
{
    if (job.settings.yield == 0)
        return;
    if (!idle.since) {
        idle.since = now;
        idle.next_probe = now + FIRST_PROBE;
    }
    uint64_t waited = now - idle.since;

    if (idle.is_crowded) {
        bool sleep = manner == IDLE_MAY_SLEEP && waited > WAIT_BEFORE_SLEEP &&
                     idle.yields >= YIELDS_BEFORE_SLEEP;

        give_core_away(sleep);
        if (!sleep && ++idle.yields % YIELDS_PER_REVIEW == 0)
            review_crowding();
    } else if (now >= idle.next_probe || job.settings.yield == 1) {
        idle.next_probe = now + min_size(waited, PROBE_INTERVAL_MAX);
        idle.yields = 0;
        give_core_away(false);
        review_crowding();
    }
}
