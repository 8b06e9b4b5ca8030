/* The list of transports. All else knows them by their traits, also in builds without them. */
#pragma once

#include <stddef.h>

/* In order of preference. init/transports.c says which of them this build has. */
enum { TRANSPORT_SHM, TRANSPORT_VERBS, TRANSPORT_UCX, TRANSPORT_TCP, TRANSPORT_CHOICES };

extern const struct transport self_transport, shm_transport, verbs_transport, ucx_transport,
    tcp_transport;

enum transport_trait {
    TRANSPORT_IS_LOCAL = 1,          /* it joins only the ranks of a host */
    TRANSPORT_HAS_PORTS = 2,         /* the ranks agree on which of them to open */
    TRANSPORT_FOR_OTHER_FABRICS = 4, /* unless it is named, only for those without such ports */
    TRANSPORT_IS_LAST_RESORT = 8,
};

struct transport_entry {
    const char *title; /* within a sentence */
    unsigned traits;
};

/* The first has the names that QMP_TRANSPORT takes, and ends with NULL. */
extern const char *const transport_choices[];
extern const struct transport_entry transport_list[TRANSPORT_CHOICES];

/* The first that has it. */
size_t transport_with(enum transport_trait trait);
