#include "shm/domain.h"

#include "base/host_identity.h"
#include "base/parse.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t namespace_identity(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* A container may have new process numbers, and yet the host's /proc. */
static bool proc_has_our_numbers(void)
{
    char number[32] = "";
    int64_t pid;

    return readlink("/proc/self", number, sizeof number - 1) > 0 && parse_integer(number, &pid) &&
           pid == getpid();
}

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
        .pid_namespace = namespace_identity("/proc/self/ns/pid"),
        .user_namespace = namespace_identity("/proc/self/ns/user"),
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
