#include "sys/host_identity.h"

#include "base/log.h"
#include "sys/process.h"

#include <errno.h>
#include <fcntl.h>
#include <qmp.h>
#include <string.h>
#include <unistd.h>

static uint64_t fnv1a(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

static uint64_t hash_boot_id(void)
{
    char boot_id[64] = "";
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    /* Going without would put this rank on a host of its own. */
    if (file < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        fatal(QMP_NOMEM_ERR, "cannot find out which host this is: %s", strerror(errno));
    if (file >= 0) {
        if (read(file, boot_id, sizeof boot_id - 1) < 0)
            boot_id[0] = '\0';
        close(file);
    }
    return fnv1a(UINT64_C(0xcbf29ce484222325), boot_id);
}

/*
 * Cloned machines share a name, and containers that pose as hosts share a boot id. The first call
 * is in init, before there are other threads.
 */
uint64_t host_identity(void)
{
    static uint64_t identity;

    return identity ? identity : (identity = fnv1a(hash_boot_id(), host_name()));
}

uint64_t network_stack_identity(void)
{
    return hash_boot_id() ^ namespace_identity("net");
}
