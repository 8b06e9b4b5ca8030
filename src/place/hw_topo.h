/*
 * What one rank has of its host: cores, memory, GPUs and adapters, and which of them are nearest.
 * It is plain data, so everything that is decided from it can be tested on made-up machines.
 */
#pragma once

#include "base/errmsg.h"

#include <sched.h>

enum { RESOURCE_NAME_BYTES = 80, PLACE_DEPTH_MAX = 24 };

enum resource_kind {
    RESOURCE_CORE,
    RESOURCE_NUMA_NODE,
    RESOURCE_GPU,
    RESOURCE_ADAPTER,
    RESOURCE_KINDS
};

/* The way from the root of the machine's tree down to a resource. */
struct place {
    uint32_t steps[PLACE_DEPTH_MAX];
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
    struct place place;
};

struct resource_list {
    struct resource *items;
    size_t count;
    bool is_narrowed;
};

struct view {
    struct resource_list kinds[RESOURCE_KINDS];
    cpu_set_t binding;
    struct errmsg shortcoming; /* why it knows no places, or "" */
};

/* A new, zeroed resource at the end of its list, or NULL when out of memory. */
struct resource *view_add(struct view *view, enum resource_kind kind);

void view_release(struct view *view);

/* Marks the nearest resources, from the binding and from what the view has been narrowed to. */
void view_mark_nearest(struct view *view);

/* Keeps the resources with these indices, which must exist. */
void view_narrow(struct view *view, enum resource_kind kind, const int indices[], size_t count);

/* NULL if there is none of that name. */
const struct resource *view_find(const struct view *view, enum resource_kind kind,
                                 const char *name);

/* How near a device is to the rank: higher is nearer, and only the order means anything. */
unsigned view_nearness(const struct view *view, const struct resource *device);

/* The same, to whichever of the nearest cores are among `threads`, and to no GPU. */
unsigned view_nearness_to(const struct view *view, const struct resource *device,
                          const cpu_set_t *threads);

/* Whether both have a known place, and no bridge in common below the host's. Either may be NULL. */
bool view_shows_apart(const struct resource *a, const struct resource *b);

/* ---- discover.c and hwloc.c ---- */

enum { PORT_IS_ACTIVE = 4 }; /* among the states that the kernel shows */

struct survey_request {
    cpu_set_t binding;
    bool with_devices;     /* finding them takes most of the time */
    const char *file_root; /* goes before /proc, /sys and /dev: "" except in tests */
};

/* The hardware threads that the calling thread may run on; none if the kernel has too many. */
cpu_set_t survey_binding(void);

/* False when out of memory. */
bool survey(struct view *view, const struct survey_request *request);

/* Its first attempt, in builds with hwloc. If it fails, the view's shortcoming says why. */
bool survey_by_hwloc(struct view *view, const struct survey_request *request);
