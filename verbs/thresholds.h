/* The lengths at which one way of sending comes to beat another, on this link and this host. */
#pragma once

#include "base/compiler.h"

struct thresholds {
    size_t zcopy_bytes, put_bytes, bulk_bytes, gather_bytes; /* see struct capabilities */
    size_t batch_bytes;   /* short frames share a packet up to this length */
    size_t backlog_bytes; /* with so much ahead of them, work requests are chained at no loss */
};

/* In bytes per nanosecond, from the first half of the memory to the second. */
double copy_rate_measure(char *memory, size_t bytes);

struct thresholds thresholds_for(unsigned link_megabits, double copy_rate);
