/*
 * With TEST_ADAPTER=link_down=SECONDS, rank 1's link goes down for so long in the middle of the
 * traffic. As on an adapter, a request is then sent again after each timeout of its queue pair, and
 * fails one timeout after the last retry. Nothing completes until all have got through.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct retry_timer {
    uint8_t timeout, retries;
    bool is_running;
    double start;
};

void outage_on_send(struct retry_timer *timer);

enum outage_effect { OUTAGE_NONE, OUTAGE_DELAYS, OUTAGE_FAILS };

/* What happens to the requests of that queue pair now. */
enum outage_effect outage_effect_on(struct retry_timer *timer);

bool outage_is_on(void);

/* Returns whether it has made one up. */
bool outage_event(struct ibv_async_event *event);
