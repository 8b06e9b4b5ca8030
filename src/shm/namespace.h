/* Which processes can attach one another's shared pages, and watch one another's life. */
#pragma once

#include "base/errmsg.h"

struct domain {
    uint64_t host; /* a hash of the host's name and boot id */
    uint64_t pid_namespace;
    uint64_t ipc_namespace;
};

bool domain_describe(struct domain *domain, struct errmsg *err);

/* If not, the fault says what separates them. */
bool domains_are_equal(const struct domain *a, const struct domain *b, struct errmsg *err);
