/* How to reach another rank. Both ranks come to the same choice, without talking. */
#pragma once

#include "wireup/iface.h"

struct route {
    char host[HOST_NAME_BYTES];
    int pid; /* if this rank can watch that process, else 0 */
    size_t path_count;
    struct path {
        struct iface *iface;
        const void *address; /* in the record */
    } paths[RAILS_MAX];      /* of one transport; the first carries the packets */
    struct address_record record;
};

/* By the best transport. */
bool route_find(int rank, struct route *route, struct errmsg *err);

/* By this one. It leaves out the host. */
bool route_by(const struct transport_state *state, int rank, struct route *route,
              struct errmsg *err);

/* Says, at most once, that memory could not be registered and is copied instead. */
COLD void route_warn_of_copies(const struct iface *iface);
