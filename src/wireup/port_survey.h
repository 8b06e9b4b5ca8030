/*
 * Which hosts get a second prober, and which rank that is.
 *
 * If fewer of a host's ports have heard their parent than elsewhere, either end may be at fault. So
 * a host that has been heard as well as any becomes the root, and adopts those that have done
 * worse.
 */
#pragma once

#include "wireup/port_links.h"

/* Of the links that were probed, which is one for each host but that of rank 0. */
struct survey {
    uint8_t links;      /* it stops at UINT8_MAX, as the next does */
    uint8_t deaf_links; /* on which no port has heard anything */
    uint8_t best;       /* twice the ports that have heard, and 1 more if that is all of them */
    uint8_t shortfall;  /* PROBED_PORTS_MAX less the fewest that have heard, if not all have */
    bool is_futile;
};

/* This rank's share. */
struct survey survey_of(const struct link *link, size_t port_count);

/* Every rank calls it with its share, and gets the job's. False if the launcher fails. */
bool survey_reduce(struct survey *survey, struct errmsg *err);

/* Whether the root could not adopt all that have heard nothing. */
bool survey_has_many_deaf(const struct survey *all);

bool survey_calls_for_adoption(const struct survey *all);

/* Every rank calls it, and it fills in the map's adoption. False if the launcher fails. */
bool survey_plan_adoption(const struct survey *all, const struct survey *own, struct link_map *map,
                          struct errmsg *err);
