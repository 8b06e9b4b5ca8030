/* Runs every pair of neighbours in the grid, and names those that are slow or corrupt data. */
#pragma once

#include "options.h"

/* A collective, which writes its own rows. False if it has named any. */
bool check_links(const struct options *options, size_t bytes);
