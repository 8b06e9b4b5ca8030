/*
 * The library ends the job when a link fails, and waits for ever for one that is silent. A report
 * has to outlive both. So whatever sends messages runs under this guard, which leaves it by a jump.
 * The library is then lost for this rank, and only the launcher may still be used.
 */
#pragma once

#include "base/compiler.h"

enum guard_outcome { GUARD_DONE, GUARD_LATE, GUARD_LOST };

/* After init. */
void guard_install(void);

/* `deadline` is a time of clock_now. Once the library is lost, it runs nothing. */
enum guard_outcome guard_run(void (*work)(void *argument), void *argument, uint64_t deadline);

bool guard_has_lost_library(void);
