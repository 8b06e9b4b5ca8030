/* The one loop that moves every message. Whoever waits for anything runs it. */
#pragma once

#include "core/message.h"

/* One pass over the endpoints and the work that is owed. Returns whether anything happened. */
bool progress(void);

/* One pass for a program that polls. If that was in vain it may give the core away, but not sleep.
 */
void progress_poll(const struct completion *completion);

/* One turn of a wait. Other threads may take the lock in between. */
void progress_turn(void);

static inline void progress_until_done(const struct completion *completion)
{
    while (completion->pending)
        progress_turn();
}
