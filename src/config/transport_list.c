#include "config/transport_list.h"

const char *const transport_choices[] = {"shm", "verbs", "ucx", "tcp", NULL};

const struct transport_entry transport_list[TRANSPORT_CHOICES] = {
    [TRANSPORT_SHM] = {"shared memory", TRANSPORT_IS_LOCAL},
    [TRANSPORT_VERBS] = {"verbs", TRANSPORT_HAS_PORTS},
    [TRANSPORT_UCX] = {"UCX", TRANSPORT_FOR_OTHER_FABRICS},
    [TRANSPORT_TCP] = {"TCP", TRANSPORT_IS_LAST_RESORT},
};

size_t transport_with(enum transport_trait trait)
{
    size_t found = 0;

    while (!(transport_list[found].traits & trait))
        found++;
    return found;
}
