#include "api/api.h"

#include "accel/accel.h"
#include "diag/stats.h"

struct api api;
_Thread_local bool api_is_only_thread;

/*
 * The monitor raises its flag and then ends the bypass. We do the reverse, all in one sequentially
 * consistent order, so the bypass cannot stay on with an event unseen.
 */
void api_update_fast_path(void)
{
    atomic_store_explicit(&lock.is_bypassed,
                          api_phase() == PHASE_RUNNING && !is_profiling() && !lock.is_needed &&
                              !stats_are_on && !job.settings.check && !job.uses_gpus,
                          memory_order_seq_cst);
    if (regcache_has_work())
        lock_end_bypass();
}

NOINLINE void api_enter_slow(void)
{
    stopwatch_start();
    lock_acquire();
    /* So the first call to get here after an unmapping unpins the pages. */
    if (regcache_has_work())
        regcache_progress();
}

NOINLINE void api_enter_wait_slow(const char *call)
{
    api_enter_slow();
    if (unlikely(stats_are_on))
        stats_begin_wait(call);
}

void api_leave_query(void)
{
    if (unlikely(stats_are_on))
        stats_end_wait();
    stopwatch_stop();
    if (regcache_has_work())
        regcache_progress();
    if (!lock.is_needed)
        api_update_fast_path();
    progress_thread_take_over();
    lock_release();
}

NOINLINE void api_leave_slow(void)
{
    if (job.uses_gpus)
        accel_on_return();
    api_leave_query();
}
