/* Fills a view from hwloc. Where that is missing, the view has only the binding and the ports. */
#pragma once

#include "place/hw_topo.h"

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
