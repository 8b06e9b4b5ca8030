/* What a transport says of its host's ports, before any of them is opened. */
#pragma once

#include "base/errmsg.h"
#include "config/settings.h"

enum { PORT_NAME_BYTES = 80 };

struct port_summary {
    char name[PORT_NAME_BYTES];
    uint64_t subnet;   /* ports with the same number can be expected to reach each other */
    uint64_t score;    /* the higher is preferred */
    bool is_supported; /* it is of a kind that the transport drives */
    bool is_eligible;  /* if not, the problem says why, and what to do */
    struct errmsg problem;
    /* For people. */
    const char *state, *link_layer;
    unsigned megabits;
    char gid[48];
};

struct port_ops {
    /*
     * The host's ports, in the same order on like hosts; the caller frees them. Unless one is
     * eligible, `err` says why.
     */
    struct port_summary *(*list)(const struct settings *settings, size_t *count,
                                 struct errmsg *err);
};
