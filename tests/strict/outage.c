#include "outage.h"

#include "inject.h"

#include <time.h>

static double end; /* 0 until it has begun */

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

bool outage_is_on(void)
{
    return end > 0 && now() < end;
}

void outage_on_send(struct retry_timer *timer)
{
    if (end == 0 && has_been_injected("link_down="))
        end = now() + adapter_number("link_down=", 0);
    if (outage_is_on() && !timer->is_running) {
        timer->is_running = true;
        timer->start = now();
    }
}

enum outage_effect outage_effect_on(struct retry_timer *timer)
{
    if (!timer->is_running)
        return OUTAGE_NONE;
    double timeout = 4.096e-6 * (double)(UINT64_C(1) << timer->timeout);
    unsigned timeouts = (unsigned)((now() - timer->start) / timeout);
    unsigned retries = timeouts < timer->retries ? timeouts : timer->retries;

    timer->is_running = timer->start + retries * timeout < end;
    if (!timer->is_running)
        return OUTAGE_NONE;
    return timeouts > timer->retries ? OUTAGE_FAILS : OUTAGE_DELAYS;
}

bool outage_event(struct ibv_async_event *event)
{
    static bool is_said_to_be_down;

    if (outage_is_on() == is_said_to_be_down)
        return false;
    is_said_to_be_down = !is_said_to_be_down;
    *event = (struct ibv_async_event){.element.port_num = 1,
                                      .event_type = is_said_to_be_down ? IBV_EVENT_PORT_ERR
                                                                       : IBV_EVENT_PORT_ACTIVE};
    return true;
}
