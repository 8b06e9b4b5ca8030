#include "shm/domain.h"

#include "base/host_identity.h"
#include "base/process.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

bool domain_describe(struct domain *domain, struct fault *fault)
{
    if (prctl(PR_GET_DUMPABLE) != 1)
        return fault_set(fault, "other ranks may not look into this process, because it is "
                                "set-uid, has file capabilities or cannot be read");
    if (access("/proc/self/fd", X_OK) != 0)
        return fault_set(fault, "it needs /proc: %s", strerror(errno));
    if (!proc_has_our_numbers())
        return fault_set(fault, "/proc shows another process namespace; mount it anew in this one");
    *domain = (struct domain){
        .host = host_identity(),
        .pid_namespace = namespace_identity("pid"),
        .user_namespace = namespace_identity("user"),
        .user = geteuid(),
        .group = getegid(),
    };
    return true;
}

bool domains_are_equal(const struct domain *a, const struct domain *b, struct fault *fault)
{
    if (a->host != b->host)
        return fault_set(fault, "the ranks are on different hosts");
    if (a->pid_namespace != b->pid_namespace || a->user_namespace != b->user_namespace)
        return fault_set(fault, "the ranks are in different containers");
    if (a->user != b->user || a->group != b->group)
        return fault_set(fault, "the ranks belong to different users or groups");
    return true;
}
