#include "timing.h"

#include <math.h>

#define USUAL_ITERATIONS 1000
#define WARM_UP_STEPS 1000
#define SAMPLES 9

static const double shortest_seconds = 0.1, longest_seconds = 2, warm_up_seconds = 0.02;

/* So many steps, but within these times. */
struct extent_of_run {
    double steps, shortest, longest;
};

static struct stopwatch stopwatch;

/* Ranks agree on the time between batches, so that they agree on the steps. */
static uint64_t run_batches(struct workload workload, struct extent_of_run extent)
{
    double done = 0, seconds = 0;
    double batch = isinf(extent.longest) ? extent.steps : 1;

    histogram_clear(&stopwatch.laps);
    if (workload.splits)
        histogram_clear(&stopwatch.in_library);
    while (batch >= 1) {
        library_barrier();
        uint64_t start = clock_now();

        stopwatch.last = 0;
        workload.run(workload.state, (uint64_t)batch, &stopwatch);
        seconds += library_max((double)(clock_now() - start + 1) / SECOND);
        done += batch;
        double rate = done / seconds;
        double total = fmin(fmax(extent.steps, extent.shortest * rate), extent.longest * rate);

        batch = floor(fmin(total - done, 4 * done));
    }
    return (uint64_t)done;
}

static struct extent_of_run extent_for(const struct options *options, uint64_t per_step)
{
    double seconds = (double)options->microseconds / 1e6;

    if (options->iterations != OPTION_UNSET)
        return (struct extent_of_run){ceil((double)options->iterations / (double)per_step), 0,
                                      INFINITY};
    if (options->microseconds != OPTION_UNSET)
        return (struct extent_of_run){0, seconds, seconds};
    return (struct extent_of_run){ceil(USUAL_ITERATIONS / (double)per_step), shortest_seconds,
                                  longest_seconds};
}

/* Most buckets are empty, and a slow network should not have to sum them. */
static void merge_ranks(struct histogram *laps)
{
    size_t first = 0, end = HISTOGRAM_BUCKETS;

    while (first < end && laps->counts[first] == 0)
        first++;
    while (end && laps->counts[end - 1] == 0)
        end--;
    first = (size_t)library_min((double)first);
    end = (size_t)library_max((double)end);
    library_sum(laps->counts + first, end - first);
    library_sum(laps->sums, COUNT_OF(laps->sums));
    laps->lowest = library_min(laps->lowest);
    laps->highest = library_max(laps->highest);
}

static struct timing measure_steps(const struct options *options, struct workload workload)
{
    struct extent_of_run extent = extent_for(options, workload.iterations_per_step);
    double warm_up_steps = extent.steps > 0 ? fmin(extent.steps, WARM_UP_STEPS) : WARM_UP_STEPS;

    /* The first step connects and registers, and would use up the time for warming the caches. */
    run_batches(workload, (struct extent_of_run){1, 0, INFINITY});
    run_batches(workload,
                (struct extent_of_run){warm_up_steps, 0, fmin(warm_up_seconds, extent.longest)});
    uint64_t steps = run_batches(workload, extent);

    merge_ranks(&stopwatch.laps);
    if (workload.splits)
        merge_ranks(&stopwatch.in_library);
    return (struct timing){steps * workload.iterations_per_step, &stopwatch.laps, 1,
                           &stopwatch.in_library};
}

/* Returns this rank's nanoseconds. */
static uint64_t time_batch(struct workload workload, uint64_t steps)
{
    library_barrier();
    uint64_t start = clock_now();

    workload.run(workload.state, steps, &stopwatch);
    return clock_now() - start;
}

/* Also warms the caches. All ranks get the same answer. */
static uint64_t steps_per_sample(const struct options *options, struct workload workload)
{
    if (options->iterations != OPTION_UNSET) {
        uint64_t per_step = SAMPLES * workload.iterations_per_step;
        uint64_t steps = ((uint64_t)options->iterations + per_step - 1) / per_step;

        time_batch(workload, min_size(steps, WARM_UP_STEPS));
        return steps;
    }
    double seconds = options->microseconds == OPTION_UNSET ? shortest_seconds
                                                           : (double)options->microseconds / 1e6;
    double wanted = seconds * SECOND / SAMPLES;

    for (uint64_t steps = 1;; steps *= 2) {
        double taken = library_max((double)time_batch(workload, steps));

        if (taken >= wanted / 2)
            return (uint64_t)ceil((double)steps * wanted / taken);
    }
}

static struct timing measure_batches(const struct options *options, struct workload workload)
{
    stopwatch.is_off = true;
    /* The first steps connect and register, and would make the batches too short. */
    time_batch(workload, 3);
    uint64_t steps = steps_per_sample(options, workload);

    histogram_clear(&stopwatch.laps);
    for (int sample = 0; sample < SAMPLES; sample++)
        histogram_add(&stopwatch.laps, time_batch(workload, steps));
    stopwatch.is_off = false;
    merge_ranks(&stopwatch.laps);
    return (struct timing){SAMPLES * steps * workload.iterations_per_step, &stopwatch.laps,
                           steps + workload.extra_steps};
}

struct timing measure(const struct options *options, struct workload workload)
{
    return options->is_reference ? measure_batches(options, workload)
                                 : measure_steps(options, workload);
}

void row_set_times(struct row *row, struct timing timing, double per_step)
{
    const struct histogram *laps = timing.laps;
    double unit = per_step * (double)timing.steps_per_lap * MICROSECOND;

    row->iterations = timing.iterations;
    row->figures[T_MIN] = laps->lowest / unit;
    row->figures[T_MAX] = laps->highest / unit;
    row->figures[T_MEDIAN] = histogram_percentile(laps, 500) / unit;
    row->figures[T_MEAN] = histogram_mean(laps) / unit;
    row->figures[T_DEVIATION] = histogram_deviation(laps) / unit;
    row->figures[T_99] = histogram_percentile(laps, 990) / unit;
    row->figures[T_999] = histogram_percentile(laps, 999) / unit;
}
