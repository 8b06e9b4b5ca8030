/* Runs a workload on all ranks for as long as the options say, and collects its times. */
#pragma once

#include "base/clock.h"
#include "histogram.h"
#include "report.h"

struct stopwatch {
    uint64_t last; /* 0 before the first lap */
    bool is_off;   /* while a batch of steps is timed as a whole */
    struct histogram laps;
    struct histogram in_library; /* the library's part of each lap that was split */
};

/* Counts the time since the last lap or restart. */
static inline void stopwatch_lap(struct stopwatch *stopwatch)
{
    if (stopwatch->is_off)
        return;
    uint64_t now = clock_now();

    if (stopwatch->last)
        histogram_add(&stopwatch->laps, now - stopwatch->last);
    stopwatch->last = now;
}

/* After a restart: a lap, of which the workload has spent `own_time` outside the library. */
static inline void stopwatch_split_lap(struct stopwatch *stopwatch, uint64_t own_time)
{
    uint64_t start = stopwatch->last;

    stopwatch_lap(stopwatch);
    histogram_add(&stopwatch->in_library, stopwatch->last - start - own_time);
}

static inline void stopwatch_restart(struct stopwatch *stopwatch)
{
    if (!stopwatch->is_off)
        stopwatch->last = clock_now();
}

struct workload {
    /* Times one lap for each step, on at least one rank. */
    void (*run)(void *state, uint64_t steps, struct stopwatch *stopwatch);
    void *state;
    uint64_t iterations_per_step;
    uint64_t extra_steps; /* that each run makes outside its laps */
    bool splits;          /* its laps, on every rank */
};

struct timing {
    uint64_t iterations;
    const struct histogram *laps; /* of all ranks; valid until the next measurement */
    uint64_t steps_per_lap;
    const struct histogram *in_library; /* if the workload splits its laps */
};

/*
 * A collective. A lap is one step, except in the reference benchmark, where it is a batch of steps:
 * reading the clock would be a large part of the shortest of its cases.
 */
struct timing measure(const struct options *options, struct workload workload);

/* Fills in the iterations and the times, of which a step holds `per_lap`. */
void row_set_times(struct row *row, struct timing timing, double per_step);
