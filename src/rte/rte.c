#include "rte/backend.h"

#include <stdio.h>
#include <unistd.h>

static const struct rte_backend *const launchers[] = {&rte_pmi1};
static const struct rte_backend *backend = &rte_single;

bool rte_open(environment_lookup lookup, int *rank, int *size, struct fault *fault)
{
    struct fault attempt = {""};

    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (launchers[i]->is_present(lookup) && launchers[i]->open(lookup, rank, size, &attempt)) {
            backend = launchers[i];
            return true;
        }
    if (rte_single.open(lookup, rank, size, fault))
        return true;
    if (attempt.text[0])
        fault_append(fault, " (%s)", attempt.text);
    return false;
}

const char *rte_name(void)
{
    return backend->name;
}

bool rte_publish(const void *value, size_t bytes, struct fault *fault)
{
    return backend->publish(value, bytes, fault);
}

bool rte_lookup(int rank, void *value, size_t *bytes, struct fault *fault)
{
    return backend->lookup(rank, value, bytes, fault);
}

bool rte_fence(struct fault *fault)
{
    return backend->fence(fault);
}

void rte_close(void)
{
    if (backend->close)
        backend->close();
    backend = &rte_single;
}

void rte_disown(void)
{
    backend = &rte_single;
}

void rte_abort(int code)
{
    fflush(NULL);
    if (backend->abort)
        backend->abort(code);
    /* Not exit: the program's exit handlers may try to talk to ranks that are gone. */
    _exit(code);
}
