/* The flags by which each client takes a proposed grid and its order of the axes. */
#pragma once

#include "report.h"

struct client_flags {
    const char *key, *title;
    bool (*write)(const struct proposal *proposal, struct errmsg *flags);
    const char *(*caveat)(const struct proposal *proposal); /* optional; NULL if there is none */
};

/* Ends with one that has no key. */
extern const struct client_flags client_flags[];

/* A collective. Their checkerboards need even local extents, which `best` may not have. */
struct proposal propose_for_clients(const struct proposal *best);

/* False, with the reason in their place, if no flags give this grid. */
bool flags_for_client(const struct client_flags *client, const struct proposal *proposal,
                      struct errmsg *flags);

/* For a program that declares the allocated grid as its logical topology. */
void flags_for_qmp(const struct proposal *proposal, struct errmsg *flags);
