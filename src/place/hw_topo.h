/*
 * The hardware topology as one rank sees it: cores, memory, GPUs and adapters, and which are
 * nearest. It is plain data, so every choice that is made from it can be tested on mock machines.
 */
#pragma once

#include "base/errmsg.h"

#include <sched.h>

enum { RESOURCE_NAME_BYTES = 80, PATH_DEPTH_MAX = 24 };

enum resource_kind {
    RESOURCE_CORE,
    RESOURCE_NUMA_NODE,
    RESOURCE_GPU,
    RESOURCE_ADAPTER,
    RESOURCE_KINDS
};

/* The path from the root of the machine's tree down to a resource. */
struct tree_path {
    uint32_t steps[PATH_DEPTH_MAX];
    uint8_t depth;
    uint8_t anchor; /* the first steps lead to a group of cores, and the rest is buses or memory */
};

struct resource {
    char name[RESOURCE_NAME_BYTES];
    int number;    /* the system's, of a NUMA node or of a core's first hardware thread */
    int numa_node; /* or -1 if it belongs to no single one */
    uint64_t bytes;
    cpu_set_t threads; /* of a core */
    bool is_usable;    /* false for a port that is down */
    bool is_nearest;
    bool is_chosen; /* a GPU that the program is known to use */
    struct tree_path path;
};

struct resource_list {
    struct resource *items;
    size_t count;
    bool is_narrowed;
};

struct hw_topo {
    struct resource_list kinds[RESOURCE_KINDS];
    cpu_set_t binding;
    struct errmsg no_layout_reason; /* why the resources have no paths, or "" */
};

/* A new, zeroed resource at the end of its list, or NULL when out of memory. */
struct resource *hw_topo_add(struct hw_topo *topo, enum resource_kind kind);

void hw_topo_release(struct hw_topo *topo);

/* Marks the nearest resources, from the binding and from what the lists have been narrowed to. */
void hw_topo_mark_nearest(struct hw_topo *topo);

/* Keeps the resources with these indices, which must exist. */
void hw_topo_narrow(struct hw_topo *topo, enum resource_kind kind, const int indices[],
                    size_t count);

/* NULL if there is none of that name. */
const struct resource *hw_topo_find(const struct hw_topo *topo, enum resource_kind kind,
                                    const char *name);

/* How far down the tree two paths go together. */
unsigned common_steps(const struct tree_path *a, const struct tree_path *b);

/* How near a device is to the rank: higher is nearer, and only the order means anything. */
unsigned hw_topo_nearness(const struct hw_topo *topo, const struct resource *device);

/* The same, to whichever of the nearest cores are among `threads`, and to no GPU. */
unsigned hw_topo_nearness_to(const struct hw_topo *topo, const struct resource *device,
                             const cpu_set_t *threads);

/* Whether both have a known path, and no bridge in common below the host's. Either may be NULL. */
bool hw_topo_are_apart(const struct resource *a, const struct resource *b);

/* ---- discover.c and hwloc.c ---- */

enum { PORT_IS_ACTIVE = 4 }; /* among the states that the kernel shows */

struct discovery_params {
    cpu_set_t binding;
    bool with_devices;     /* finding them takes most of the time */
    const char *file_root; /* goes before /proc, /sys and /dev: "" except in tests */
};

/* The hardware threads that the calling thread may run on; none if the kernel has too many. */
cpu_set_t current_binding(void);

/* False when out of memory. */
bool hw_topo_discover(struct hw_topo *topo, const struct discovery_params *params);

/* The first attempt, in builds with hwloc. If it fails, `no_layout_reason` says why. */
bool discover_by_hwloc(struct hw_topo *topo, const struct discovery_params *params);
