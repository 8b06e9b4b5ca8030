#include "shm/domain.h"

#include "sys/host_identity.h"
#include "sys/process.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool domain_describe(struct domain *domain, struct fault *fault)
{
    if (access("/proc/self", X_OK) != 0)
        return fault_set(fault, "it needs /proc: %s", strerror(errno));
    if (!proc_has_our_numbers())
        return fault_set(fault, "/proc shows another process namespace; mount it anew in this one");
    *domain =
        (struct domain){host_identity(), namespace_identity("pid"), namespace_identity("ipc")};
    return true;
}

bool domains_are_equal(const struct domain *a, const struct domain *b, struct fault *fault)
{
    if (a->host != b->host)
        return fault_set(fault, "the ranks are on different hosts");
    if (a->pid_namespace != b->pid_namespace || a->ipc_namespace != b->ipc_namespace)
        return fault_set(fault, "the ranks are in different containers, which share no process "
                                "numbers or no System V IPC");
    return true;
}
