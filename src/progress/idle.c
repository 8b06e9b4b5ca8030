#include "progress/idle.h"

#include "base/clock.h"
#include "base/counters.h"
#include "job/job.h"
#include "job/lock.h"

#include <sched.h>
#include <sys/resource.h>

/* Waits shorter than this never enter the kernel on a core of their own. */
#define FIRST_PROBE (100 * MICROSECOND)
#define PROBE_INTERVAL_MAX (4 * MILLISECOND)

/* A rank that yields still counts as load, which keeps busy ranks from spreading over the cores. */
#define WAIT_BEFORE_SLEEP (2 * MILLISECOND)
#define SLEEP_TIME (100 * MICROSECOND)

enum { YIELDS_PER_CHECK = 64, YIELDS_BEFORE_SLEEP = 2 * YIELDS_PER_CHECK };

/* Many time slices, so that a thread which only waits for its turn does not seem idle. */
#define BUSY_THREADS_MEMORY (100 * MILLISECOND)

struct idle idle;

/* A yield cannot say whom it is for, and a busy thread of the program would take a whole slice. */
static bool has_busy_threads(uint64_t now)
{
    static _Thread_local struct {
        uint64_t time, others;
        bool are_busy;
    } seen;

    if (now - seen.time < (seen.are_busy ? BUSY_THREADS_MEMORY : MILLISECOND))
        return seen.are_busy;
    uint64_t own = clock_read(CLOCK_THREAD_CPUTIME_ID);
    uint64_t others = max_size(clock_read(CLOCK_PROCESS_CPUTIME_ID) - own, seen.others);

    /* An idle progress thread of ours takes less. */
    seen.are_busy = others - seen.others > (now - seen.time) / 8;
    seen.time = now;
    seen.others = others;
    return seen.are_busy;
}

static void yield_core(bool sleep)
{
    counter_add(COUNTER_YIELDS, 1);
    lock_release();
    if (sleep)
        nanosleep(&(struct timespec){.tv_nsec = SLEEP_TIME}, NULL);
    else
        sched_yield();
    lock_acquire();
}

/* A yield that lets another task run counts as an involuntary switch. */
static void check_oversubscription(void)
{
    struct rusage usage;

    if (job.settings.yield != SETTING_AUTO || getrusage(RUSAGE_THREAD, &usage) != 0) {
        idle.is_oversubscribed = job.settings.yield != 0;
        return;
    }
    idle.is_oversubscribed = usage.ru_nivcsw != idle.preemptions;
    idle.preemptions = usage.ru_nivcsw;
}

void idle_back_off(uint64_t now, enum idle_manner manner)
{
    if (job.settings.yield == 0)
        return;
    if (!idle.since) {
        idle.since = now;
        idle.next_probe = now + FIRST_PROBE;
    }
    uint64_t waited = now - idle.since;

    if (!idle.is_oversubscribed && now < idle.next_probe && job.settings.yield != 1)
        return;
    if (manner == IDLE_STAY_RUNNABLE && job.settings.yield != 1 && has_busy_threads(now))
        return;
    if (idle.is_oversubscribed) {
        bool sleep = manner == IDLE_MAY_SLEEP && waited > WAIT_BEFORE_SLEEP &&
                     idle.yields >= YIELDS_BEFORE_SLEEP;

        yield_core(sleep);
        if (!sleep && ++idle.yields % YIELDS_PER_CHECK == 0)
            check_oversubscription();
    } else {
        idle.next_probe = now + min_size(waited, PROBE_INTERVAL_MAX);
        idle.yields = 0;
        yield_core(false);
        check_oversubscription();
    }
}
