#include "sys/process.h"

#include "base/parse.h"
#include "sys/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIELDS_FROM_STATE_TO_THREADS = 17 };

bool proc_has_our_numbers(void)
{
    char number[32] = "";
    int64_t pid;

    return readlink("/proc/self", number, sizeof number - 1) > 0 && parse_integer(number, &pid) &&
           pid == getpid();
}

uint64_t namespace_identity(const char *kind)
{
    char path[64];
    struct stat status;

    snprintf(path, sizeof path, "/proc/self/ns/%s", kind);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* Processes in sibling user namespaces fail the ptrace access check, as undumpable ones do. */
bool process_may_be_opaque(void)
{
    return prctl(PR_GET_DUMPABLE) != 1 || namespace_identity("user") != FIRST_USER_NAMESPACE;
}

/* The first thread alone is a zombie too, while others run on. */
static bool is_zombie(int pid)
{
    char path[64], line[512] = "";

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int file = descriptor_open(path, O_RDONLY, 0);

    if (file < 0)
        return false;
    const char *field = read(file, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;

    close(file);
    if (!field || strncmp(field, ") Z", 3) != 0)
        return false;
    for (int i = 0; field && i <= FIELDS_FROM_STATE_TO_THREADS; i++)
        field = strchr(field + 1, ' ');
    return field && strncmp(field, " 1 ", 3) == 0;
}

bool process_has_ended(int pid)
{
    return (kill(pid, 0) != 0 && errno == ESRCH) || is_zombie(pid);
}
