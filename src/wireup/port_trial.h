/*
 * Finds out by probes which networks the candidate ports are on. Addresses do not tell: a port may
 * be active and lead to no other host, and separate networks may look like one subnet.
 *
 * The ranks form a tree. A parent sends probes to those of its children that are on other hosts,
 * and once they have left, each child publishes which of its ports have heard which of its
 * parent's. From what its ancestors have published, a rank then knows which ports of the root each
 * of its own is joined to, and the first of those names the network. Adapters receive by
 * themselves, so no rank waits for an answer, and none can be too late.
 *
 * A quick pass tries the best ports. If that leaves any doubt, a thorough one tries them all. If a
 * host's silence may then be its parent's fault, the root adopts it; see struct survey.
 */
#pragma once

#include "wireup/port_tally.h"

struct port_trial {
    bool is_conclusive; /* the same on all ranks; if it is not, the rest means nothing */
    size_t count;
    struct tried_port {
        struct port_summary *summary;
        int network;
        /* If it is on none, because it has not been tried, the cause is "". */
        struct errmsg cause;
        bool is_mismatched, was_meant_to_work;
    } ports[PROBED_PORTS_MAX]; /* the best first */
    int common_network;        /* the best on which all ranks have kept a port, or NO_NETWORK */
    bool lacks_network;        /* as good as its own, although its parent is on it */
};

/* Every rank calls it, also one without ports. False if the launcher fails. */
bool ports_try(const struct port_ops *ops, struct port_summary list[], size_t count,
               struct port_trial *trial, struct errmsg *err);
