/* Which of its host's ports a rank opens. */
#pragma once

#include "gpu.h"
#include "place/affinity.h"
#include "transport.h"

struct port_plan {
    struct port_summary *ports; /* all of the host; the caller frees them */
    size_t port_count;
    struct port_option options[PORT_OPTIONS_MAX]; /* those that may be used */
    size_t option_count;
    struct port_choice choice;
    struct errmsg why_none;
    struct errmsg warning;     /* or "" */
    bool is_cut_off_elsewhere; /* a trial has left it no port, and another rank knows why */
    bool is_cut_off_here;
};

/*
 * Every rank calls it, also one whose build lacks the transport: ports on different networks do not
 * reach each other, so the ranks agree on one that all of them have. False if the launcher fails.
 */
bool ports_plan(const struct transport *transport, const struct gpu_driver *gpus,
                struct port_plan *plan, struct errmsg *err);

/* After that, one of the ports that may be used, or NULL; see choose_port_for_gpu. */
const struct port_option *ports_near_gpu(const char *gpu_name, const char *preferred);

/* Whether it is known to reach the port of another rank that has this subnet and ordinal. */
bool ports_are_joined(const struct port_option *port, uint64_t subnet, uint32_t ordinal);
