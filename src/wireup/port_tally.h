/* What the ranks have found out about the networks. A network is a set of the root's ports. */
#pragma once

#include "ports.h"

enum { NO_NETWORK = -1 };

/* A bit for each port of an offer. */
typedef uint32_t port_set;

static inline port_set port_bit(size_t index)
{
    return (port_set)1 << index;
}

struct tally {
    bool is_inconclusive, is_doubtful, spans_hosts;
    port_set reached;                   /* from another host */
    port_set common, kept;              /* by every rank; by the ports that its program has kept */
    port_set network[PROBED_PORTS_MAX]; /* of each port, or 0 if it is alone on it */
};

/* Notes that these ports are on one network. */
void tally_join(struct tally *tally, port_set ports);

/* Every rank calls it with its own, and gets the job's. */
bool tally_reduce(struct tally *tally, struct errmsg *err);

/* Adds all ports that are on one network with any of these. */
port_set tally_widen(const struct tally *tally, port_set ports);

/* Its first port names a network. NO_NETWORK if no other host reaches these. */
int tally_network_of(const struct tally *tally, port_set ports);

/* Of those in the best tier, the one with the most ports; or NO_NETWORK. */
int tally_best_common_network(const struct tally *tally, const struct port_offer *root);

/* The ports that other hosts reach, and whose tier is no worse than the best of these. */
port_set tally_as_good_as(const struct tally *tally, const struct port_offer *root, port_set ports);
