/* The one loop that moves every message. Whoever waits for anything runs it. */
#pragma once

#include "core/message.h"

/* One pass over the endpoints and the work that is owed. Returns whether anything happened. */
bool progress(void);

/* Only the part of a pass that takes in what has arrived. */
bool progress_listen(void);

/* One pass for a program that polls. If that was in vain it may give the core away, but not sleep.
 */
void progress_poll(const struct completion *completion);

/* For the worker: passes for as long as they achieve something, unless the program is at it. */
bool progress_for_absent_program(void);

/* One turn of a wait. Other threads may take the lock in between. */
void progress_turn(void);
