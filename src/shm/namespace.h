/* Which processes can attach one another's shared pages, and watch one another's life. */
#pragma once

#include "base/errmsg.h"

struct shm_namespace {
    uint64_t host;          /* a hash of the host's name and boot id */
    uint32_t pid_namespace; /* the kernel numbers them with 32 bits */
    uint32_t ipc_namespace;
};

bool shm_namespace_get(struct shm_namespace *namespace, struct errmsg *err);

/* If they do not, `err` says what separates them. */
bool shm_namespaces_match(const struct shm_namespace *a, const struct shm_namespace *b,
                          struct errmsg *err);
