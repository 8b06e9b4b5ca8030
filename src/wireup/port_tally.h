/*
 * What the ranks agree on from their links. The tally says which networks there are, each as a set
 * of the root's ports. The survey comes before it, and says which rank is the root.
 */
#pragma once

#include "wireup/port_links.h"

enum { NO_NETWORK = -1 };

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

/*
 * Of the links that were probed, which is one for each host but that of rank 0. If fewer ports have
 * heard on one than on others, either end may be at fault. So a host that has done as well as any
 * becomes the root, and adopts those that have done worse.
 */
struct survey {
    uint8_t links;         /* it stops at UINT8_MAX, as the next does */
    uint8_t deaf_links;    /* on which no port has heard anything */
    uint8_t best;          /* twice the ports that have heard, and 1 more if that is all of them */
    uint8_t shortfall;     /* PROBED_PORTS_MAX less the fewest that have heard, if not all have */
    bool has_other_sender; /* than the host of rank 0 */
    bool is_futile;
};

/* This rank's share. */
struct survey survey_of(const struct link *link, size_t port_count);

/* Every rank calls it with its share, and gets the job's. False if the launcher fails. */
bool survey_reduce(struct survey *survey, struct errmsg *err);

/* Whether the root could not adopt all that have heard nothing. */
bool survey_has_many_deaf(const struct survey *all);

/* If one host is on every link, a port that is silent on all of them may be that host's fault. */
bool survey_doubts_hub(const struct survey *all);

bool survey_calls_for_adoption(const struct survey *all);

/* Every rank calls it, and it fills in the map's adoption. False if the launcher fails. */
bool survey_plan_adoption(const struct survey *all, const struct survey *own, struct link_map *map,
                          struct errmsg *err);
