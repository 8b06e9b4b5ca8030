#include "histogram.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void histogram_clear(struct histogram *histogram)
{
    memset(histogram, 0, sizeof *histogram);
    histogram->lowest = INFINITY;
}

/* Each doubling has the same number of buckets. */
static size_t bucket_of(uint64_t nanoseconds)
{
    unsigned shift = floor_log2(nanoseconds >> HISTOGRAM_BITS | 1);

    return min_size(((size_t)shift << HISTOGRAM_BITS) + (nanoseconds >> shift),
                    HISTOGRAM_BUCKETS - 1);
}

static double middle_of(size_t bucket)
{
    size_t shift = max_size(bucket >> HISTOGRAM_BITS, 1) - 1;

    return (double)((bucket - (shift << HISTOGRAM_BITS)) << shift) +
           (double)((UINT64_C(1) << shift) - 1) / 2;
}

void histogram_add(struct histogram *histogram, uint64_t nanoseconds)
{
    double time = (double)nanoseconds;

    histogram->lowest = time < histogram->lowest ? time : histogram->lowest;
    histogram->highest = time > histogram->highest ? time : histogram->highest;
    histogram->sums[0]++;
    histogram->sums[1] += time;
    histogram->sums[2] += time * time;
    histogram->counts[bucket_of(nanoseconds)]++;
}

double histogram_percentile(const struct histogram *histogram, unsigned per_mille)
{
    double left = ceil(histogram->sums[0] * per_mille / 1000);
    size_t bucket = 0;

    for (; histogram->counts[bucket] < left; bucket++)
        left -= histogram->counts[bucket];
    return fmin(fmax(middle_of(bucket), histogram->lowest), histogram->highest);
}

double histogram_mean(const struct histogram *histogram)
{
    return histogram->sums[1] / histogram->sums[0];
}

double histogram_deviation(const struct histogram *histogram)
{
    double mean = histogram_mean(histogram);

    return sqrt(fmax(histogram->sums[2] / histogram->sums[0] - mean * mean, 0));
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_of(double values[], size_t count)
{
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
