/*
 * Times in nanoseconds, in constant space however long a test runs. Percentiles are exact up to a
 * microsecond, and within 0.1% above; the extremes and the mean are always exact.
 */
#pragma once

#include "base/compiler.h"

enum { HISTOGRAM_BITS = 9, HISTOGRAM_BUCKETS = 34 << HISTOGRAM_BITS };

/* In doubles, so that the library's sum can merge those of all ranks. */
struct histogram {
    double lowest, highest;
    double sums[3]; /* of the times to the powers 0, 1 and 2 */
    double counts[HISTOGRAM_BUCKETS];
};

void histogram_clear(struct histogram *histogram);
void histogram_add(struct histogram *histogram, uint64_t nanoseconds);

/* These need at least one time. The percentile is the lowest time that so many do not exceed. */
double histogram_percentile(const struct histogram *histogram, unsigned per_mille);
double histogram_mean(const struct histogram *histogram);
double histogram_deviation(const struct histogram *histogram);

/* Sorts them; of an even number, it is the mean of the middle two. */
double median_of(double values[], size_t count);
