/* The progress loop's dealings with GPUs, of which a program without one pays for a single test. */
#pragma once

#include "base/compiler.h"

struct device_work {
    bool has_begun;
    size_t late_starts; /* that the program has made, and that no peer has heard of yet */
    size_t sums;        /* declared sums that wait for a copy */
};

extern struct device_work device_work;

bool device_work_has_any(void);

/* Whether device_work_advance has anything to look at. */
static inline bool device_work_is_pending(void)
{
    return device_work.has_begun && device_work_has_any();
}

bool device_work_advance(void);
void device_work_tick(uint64_t now);

/* A GPU wakes nobody when it is done. */
bool device_work_needs_polling(void);

/* At once, so that a peer need not wait for our next call to unmap what the program has freed. */
void device_work_after_freeing(void);

/* For finalize, on either side of its count of the messages that are on their way. */
void device_work_launch_all(void);
void device_work_finish_all(void);
