/* The tests of collectives. */
#pragma once

#include "report.h"

struct operands;

struct collective {
    const char *name, *summary;
    size_t element_bytes; /* a size is cut to whole elements; 0 if the operation has no data */
    bool is_scalar;       /* it has exactly one element */
    void (*step)(struct operands *operands);
};

/* Ends with one that has no name. */
extern const struct collective collectives[];

/* It returns a row without a test's name. */
struct row measure_collective(const struct options *options, const struct collective *collective,
                              size_t bytes);
