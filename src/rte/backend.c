#include "rte/backend.h"

#include "base/clock.h"

void (*rte_fence_watchdog)(uint64_t waited);

/* A gap of more than two ticks means that the process was stopped, and does not count. */
void rte_fence_tick(struct fence_timer *timer)
{
    uint64_t now = clock_now(), tick = FENCE_TICK_MS * MILLISECOND;

    if (timer->last_tick && now - timer->last_tick < tick)
        return;
    timer->waited += timer->last_tick ? min_size(now - timer->last_tick, 2 * tick) : 0;
    timer->last_tick = now;
    if (rte_fence_watchdog)
        rte_fence_watchdog(timer->waited);
}
