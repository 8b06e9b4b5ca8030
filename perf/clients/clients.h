/* The tests that do what the lattice codes do. */
#pragma once

#include "bench/report.h"

struct pattern;

struct client {
    const char *name, *other_name, *summary;
    enum thread_level thread_level;
    const struct pattern *pattern;
};

/* Ends with one that has no name. */
extern const struct client clients[];

bool client_is_named(const struct client *client, const char *word);
bool client_fits(const struct client *client, const struct options *options, struct errmsg *err);

/* A collective, which writes a row for each size. */
void client_run(const struct client *client, const struct options *options);
