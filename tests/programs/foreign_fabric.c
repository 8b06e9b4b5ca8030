/* Makes the host's adapter one that UCX drives and the verbs transport does not, as it is with EFA.
 * UCX is linked with libibverbs, and so still sees it. */
#include "mocks.h"

#include <infiniband/verbs.h>

static __typeof__(ibv_get_device_list) *real_list;

static struct ibv_device **list_none(int *count)
{
    struct ibv_device **list = real_list(count);

    if (list)
        *list = NULL;
    if (count)
        *count = 0;
    return list;
}

const struct mock mocks[] = {MOCK(ibv_get_device_list, real_list, list_none){NULL}};
