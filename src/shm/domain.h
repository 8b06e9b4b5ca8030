/* Which processes can open one another's memory through /proc. */
#pragma once

#include "base/fault.h"

struct domain {
    uint64_t host; /* a hash of the host's name and boot id */
    uint64_t pid_namespace;
    uint64_t user_namespace;
    uint32_t user, group;
};

bool domain_describe(struct domain *domain, struct fault *fault);

/* If not, the fault says what separates them. */
bool domains_are_equal(const struct domain *a, const struct domain *b, struct fault *fault);
