/*
 * Virtual time. A rank's clock runs while its own code does, and stands while the model works or
 * the rank is off its core. No rank acts on the fabric while another is still behind it.
 *
 * In real time, the fabric follows the machine's clock instead, and no rank waits for another.
 */
#pragma once

#include <stdint.h>

void clock_calibrate(void);

/* From now on the calling thread keeps the rank's time, and CLOCK_MONOTONIC shows that to it. */
void clock_start(int64_t time);
void clock_abandon(void);

/* Stops this rank's clock, waits until no rank is behind it, and returns it. */
int64_t clock_enter(void);

/* Lets the clock run again, after `cost` of modelled CPU time. */
void clock_leave(int64_t cost);
