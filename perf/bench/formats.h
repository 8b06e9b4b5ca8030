/* The three ways of writing rows. docs/benchmarks.md describes the two that programs read. */
#pragma once

#include "report.h"

#include <stdio.h>

enum unit { UNIT_MICROSECONDS, UNIT_BYTES_PER_SECOND, UNIT_PER_SECOND, UNIT_NONE };

struct column {
    const char *key;   /* in CSV and JSON */
    const char *title; /* in tables; that of a bandwidth gets its unit added */
    enum unit unit;
};

extern const struct column columns[FIGURES];

void table_write_titles(const struct row *row, bool in_gigabits);
void table_write_row(const struct row *row, bool in_gigabits);

void csv_write_titles(FILE *file);
void csv_write_row(FILE *file, const struct row *row);

struct vector {
    char **arguments; /* ends with NULL */
    const struct options *options;
    const struct row *rows;
    size_t row_count;
};

void json_write_run(FILE *file, const struct vector *run);
