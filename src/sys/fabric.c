#include "sys/fabric.h"

#include "sys/process.h"

#include <glob.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

bool fabric_find_device(const char *classes, char name[FABRIC_NAME_BYTES])
{
    char pattern[128];
    glob_t paths;

    snprintf(pattern, sizeof pattern, "/sys/class/{%s}/*", classes);
    bool is_found = glob(pattern, GLOB_BRACE, NULL, &paths) == 0;

    snprintf(name, FABRIC_NAME_BYTES, "%s", is_found ? strrchr(paths.gl_pathv[0], '/') + 1 : "");
    globfree(&paths);
    return is_found;
}

static bool is_exempt_from_lock_limit(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
    uint64_t namespace = namespace_identity("user");

    if (namespace && namespace != FIRST_USER_NAMESPACE)
        return false;
    return syscall(SYS_capget, &header, capabilities) == 0 &&
           capabilities[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

size_t lock_limit_raise(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        return SIZE_MAX;
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    return limit.rlim_cur == RLIM_INFINITY || is_exempt_from_lock_limit() ? SIZE_MAX
                                                                          : limit.rlim_cur;
}

const char how_to_raise_lock_limit[] =
    "Raise it with `ulimit -l unlimited`; if that is refused, with \"memlock unlimited\" in "
    "/etc/security/limits.conf, LimitMEMLOCK=infinity for the batch system's daemon, or a "
    "container's --ulimit memlock=-1";

bool fork_copies_pinned_pages(void)
{
    struct utsname system;

    return uname(&system) == 0 && strverscmp(system.release, "5.12") >= 0;
}
