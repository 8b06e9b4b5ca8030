/* The reference benchmark: fixed cases between two ranks, from which the published figures come. */
#pragma once

#include "options.h"

bool reference_accepts(const struct options *options, struct errmsg *err);

/* A collective, which writes a row for each case that the options name, or else for all. */
void reference_run(const struct options *options);
