/* What the benchmarks do in the place of an application's arithmetic. */
#pragma once

#include <stdint.h>

/* A chain of multiplications: it takes the same time whatever else the core's caches hold. */
static inline void compute(uint64_t multiplications)
{
    static volatile uint64_t kept = 3;
    uint64_t value = kept;

    for (uint64_t i = 0; i < multiplications; i++)
        value = value * value + 1;
    kept = value;
}
