/* This rank's place in the job, and the endpoints by which it reaches the others. */
#pragma once

#include "base/log.h"
#include "transport.h"

struct job {
    int rank, size;
    struct settings settings;

    /* In order of preference. The first is the one for messages to oneself. */
    struct endpoint *endpoints[ENDPOINTS_MAX];
    size_t endpoint_count;

    /*
     * The program's sends that were started here, less those that have settled here: received, or
     * parked for want of a receive. Summed over all ranks, it is what is still on its way.
     */
    int64_t unsettled;
};

extern struct job job;

struct transport_set {
    const struct transport *self;
    const struct transport *const *others; /* best first; ends with NULL */
};

/* Joins the job. Every rank calls it, and it waits for all of them. */
bool job_open(const struct transport_set *transports, environment_lookup lookup,
              struct fault *fault);

/* Leaves the job, once no rank needs anything more from this one. Ends every message. */
void job_close(void);

/* How to reach another rank. Both ranks come to the same choice. */
struct route {
    struct endpoint *endpoint;
    char host[HOST_NAME_BYTES];
    uint8_t address[ADDRESS_BYTES];
};

bool job_find_route(int rank, struct route *route, struct fault *fault);

/* Says, at most once, that memory could not be registered and is copied instead. */
COLD void job_warn_of_copies(const struct endpoint *endpoint);
