/* The -qmp-* flags of the command line. */
#pragma once

#include "base/errmsg.h"

enum { AXES_MAX = 64 };

struct numbers {
    int count; /* 0 if the flag was not given */
    int values[AXES_MAX];
};

struct flags {
    struct numbers geometry, allocated_map, logical_map, jobs;
};

bool flags_read(struct flags *flags, int argc, char **argv, struct errmsg *err);

/* Returns how many words are left. */
int flags_remove(int argc, char **argv);

/* Whether they agree with one another, and with a job of this many ranks. */
bool flags_fit(const struct flags *flags, int ranks, struct errmsg *err);

/* Whether `map` lists each of the axes once. */
bool is_axis_order(const int map[], int axes);
