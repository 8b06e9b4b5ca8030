/* What the benchmark programs do before and after their tests. */
#pragma once

#include "options.h"

struct benchmark {
    const char *name;
    enum program program;
    const char *help;
    /* Optional, before the library starts. */
    void (*prepare)(struct options *options);
    /* Whether this job can run what the options ask for. All ranks give the same answer. */
    bool (*accepts)(const struct options *options, struct errmsg *err);
    /* False if it has found something wrong. */
    bool (*run)(const struct options *options);
};

/* Returns the exit status: 1 for a failure or a finding, and 2 for a wrong command line. */
int benchmark_main(const struct benchmark *benchmark, int argc, char **argv);
