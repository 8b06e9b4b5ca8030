/* This rank's place in the job, and the interfaces by which it reaches the others. */
#pragma once

#include "base/log.h"
#include "transport.h"

struct job {
    int rank, size;
    struct settings settings;

    /* In order of preference. The first is the one for messages to oneself. */
    struct iface *ifaces[IFACES_MAX];
    size_t iface_count;
    bool needs_threads; /* some rank's transport needs a progress thread; all ranks agree on it */
    bool has_network;   /* some ranks are not joined by shared memory; all agree on it too */
    bool has_threads;   /* that may be in the library at once */
    bool has_subjobs;   /* by -qmp-job */
    bool uses_gpus;     /* so the program's threads have calls of the driver to make for us */
    bool is_finalizing;

    /*
     * The program's sends that were started here, less those that have come to rest here: in a
     * receive, or in an unexpected queue. Summed over all ranks, it is what is still on its way.
     */
    int64_t in_flight;
};

extern struct job job;
