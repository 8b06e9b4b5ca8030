#include "shm/namespace.h"

#include "sys/host_identity.h"
#include "sys/process.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool shm_namespace_get(struct shm_namespace *namespace, struct errmsg *err)
{
    if (access("/proc/self", X_OK) != 0)
        return errmsg_set(err, "it needs /proc: %s", strerror(errno));
    if (!proc_has_our_numbers())
        return errmsg_set(err, "/proc shows another process namespace; mount it anew in this one");
    *namespace = (struct shm_namespace){host_identity(), (uint32_t)namespace_identity("pid"),
                                        (uint32_t)namespace_identity("ipc")};
    return true;
}

bool shm_namespaces_match(const struct shm_namespace *a, const struct shm_namespace *b,
                          struct errmsg *err)
{
    if (a->host != b->host)
        return errmsg_set(err, "the ranks are on different hosts");
    if (a->pid_namespace != b->pid_namespace || a->ipc_namespace != b->ipc_namespace)
        return errmsg_set(err, "the ranks are in different containers, which share no process "
                               "numbers or no System V IPC");
    return true;
}
