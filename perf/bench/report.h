/* Results, as a table, CSV and JSON. All ranks call these, and the first one writes. */
#pragma once

#include "library.h"
#include "options.h"

/* In the order of their columns. Times are in microseconds, and bandwidths in bytes per second. */
enum figure {
    T_MIN,
    T_MAX,
    T_MEDIAN,
    T_MEAN,
    T_DEVIATION,
    T_99,
    T_999,
    BANDWIDTH_PEAK,
    BANDWIDTH,
    MESSAGE_RATE,
    T_OVERALL,
    T_COMPUTE,
    T_EXCHANGE,
    OVERLAP,
    T_BARE,
    T_LIBRARY,
    T_OVERHEAD,
    BANDWIDTH_BARE,
    BANDWIDTH_LIBRARY,
    RATIO,
    T_IN_LIBRARY,
    FIGURES
};

struct row {
    const char *test;
    const char *memory;  /* NULL if the test has no buffer */
    size_t bytes, block; /* a block of 0: contiguous */
    uint64_t iterations;
    double figures[FIGURES]; /* NAN for those that the test does not have */
    const char *transport;
    /* Only of a link. */
    const char *verdict;
    int from, to;
};

/* `buffer` may be NULL. The transport is that to `peer`. */
struct row row_of(const char *test, const struct buffer *buffer, int peer);

/* Ends the job if a file cannot be written, but leaves those that exist as they are. */
void report_begin(const struct options *options, int argc, char **argv);

/* Starts a new table. */
PRINTF_LIKE(1, 2) void report_heading(const char *format, ...);
void report_row(const struct row *row);

/* For people: below the table, or on standard error if there is none. */
PRINTF_LIKE(1, 2) void report_note(const char *format, ...);

/* False if a result could not be written. */
bool report_end(void);
