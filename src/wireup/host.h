/*
 * This rank's host: its resources, and the job's other ranks on it. Both are found when first
 * needed, since hwloc is slow on a large machine, and so is asking the launcher about many ranks.
 */
#pragma once

#include "place/affinity.h"

/* For init: the hardware threads that the rank has now, of the cores that the program has kept. */
const cpu_set_t *host_take_binding(void);
const cpu_set_t *host_binding(void);

enum discovery_depth { CORES_AND_MEMORY, WITH_DEVICES };

/* Works before init too. NULL when out of memory. */
const struct hw_topo *host_topo(enum discovery_depth depth);

/* After host_topo(WITH_DEVICES). */
void host_narrow(enum resource_kind kind, const int indices[], size_t count);

struct host_ranks {
    int *ranks; /* ascending; one for each binding */
    struct local_ranks local_ranks;
};

const struct host_ranks *host_ranks(struct errmsg *err);

/* After host_topo(WITH_DEVICES): the rank uses this GPU, unless its program has narrowed them. */
void host_choose_gpu(const char *name);

/* False if the program has narrowed it away. */
bool host_has_kept_port(const char *name);

/* Has pool memory come from the rank's NUMA node. */
void host_place_pool(void);
