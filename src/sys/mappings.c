#include "sys/mappings.h"

#include "sys/descriptor.h"

#include <inttypes.h>
#include <string.h>

/* /proc/self shows nothing once the first thread has exited. */
bool mappings_open(struct mappings *mappings)
{
    unsigned held = standard_streams_hold();

    mappings->file = fopen("/proc/thread-self/maps", "re");
    standard_streams_release(held);
    return mappings->file != NULL;
}

bool mappings_next(struct mappings *mappings, struct mapping *mapping)
{
    char rights[5], device[16], inode[24];
    int name;

    if (fscanf(mappings->file, " %255[^\n]%*[^\n]", mappings->line) != 1 ||
        // NOLINTNEXTLINE(cert-err34-c): the kernel's addresses fit
        sscanf(mappings->line, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %15s %23s %n", &mapping->start,
               &mapping->end, rights, device, inode, &name) != 5)
        return false;
    mapping->is_private_anonymous = strncmp(rights, "rw", 2) == 0 && rights[3] == 'p' &&
                                    strcmp(device, "00:00") == 0 && strcmp(inode, "0") == 0;
    mapping->name = mappings->line + name;
    return true;
}

void mappings_close(struct mappings *mappings)
{
    fclose(mappings->file);
}
