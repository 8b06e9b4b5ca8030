#pragma once

#include "base/clock.h"

#include <sys/random.h>
#include <unistd.h>

/* A number that tells this job's endpoints from those of any other. */
static inline uint64_t random_number(void)
{
    uint64_t number;

    if (getrandom(&number, sizeof number, GRND_NONBLOCK) == sizeof number)
        return number;
    return clock_now() * UINT64_C(0x9e3779b97f4a7c15) ^ (uint64_t)getpid();
}
