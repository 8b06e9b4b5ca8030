/* Some of a job's ranks, as in "0", "0,2,4-7", "middle-end" or "all". */
#pragma once

#include "base/compiler.h"

enum rank_match { RANKS_MALFORMED, RANKS_EXCLUDE, RANKS_INCLUDE, RANKS_ALL };

/* A list may name ranks that the job lacks, so that one file serves jobs of any size. */
enum rank_match rank_list_match(const char *list, int rank, int size);
