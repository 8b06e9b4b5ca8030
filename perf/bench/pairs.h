/* Latency and bandwidth, between each rank of the job's first half and one of the second. */
#pragma once

#include "report.h"

bool pairs_can_be_formed(struct errmsg *err);
int pair_partner(void);

/* A collective. */
void pairs_become_neighbours(void);

/* Says so if the options have one that a latency does not take. */
void note_latency_options(const struct options *options);

/* Collectives. They return a row without a test's name. */
struct row measure_latency(const struct options *options, const struct backend *backend,
                           size_t bytes);
struct row measure_bandwidth(const struct options *options, const struct backend *backend,
                             size_t bytes);
