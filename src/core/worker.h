/*
 * A thread that keeps messages moving while the program is away, as in a long MPI call. It sleeps,
 * and stays out of the way for as long as the program runs the progress loop itself.
 */
#pragma once

#include "base/fault.h"

/* Makes the lock needed. */
bool worker_start(struct fault *fault);

/* Called without the lock. Does nothing if there is no worker. */
void worker_stop(void);
