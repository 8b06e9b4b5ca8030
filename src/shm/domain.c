#include "shm/domain.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t fnv1a(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

/* Cloned machines share a name, and containers that pose as hosts share a boot id. */
static uint64_t host_identity(void)
{
    char boot_id[64] = "";
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    if (file >= 0) {
        if (read(file, boot_id, sizeof boot_id - 1) < 0)
            boot_id[0] = '\0';
        close(file);
    }
    return fnv1a(fnv1a(UINT64_C(0xcbf29ce484222325), host_name()), boot_id);
}

static uint64_t namespace_identity(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

bool domain_describe(struct domain *domain, struct fault *fault)
{
    if (prctl(PR_GET_DUMPABLE) != 1)
        return fault_set(fault, "other ranks may not look into this process, because it is "
                                "set-uid, has file capabilities or cannot be read");
    if (access("/proc/self/fd", X_OK) != 0)
        return fault_set(fault, "it needs /proc: %s", strerror(errno));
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
