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
    bool needs_threads; /* for some rank's transport; all ranks agree on it */
    bool has_network;   /* some ranks are not joined by shared memory; all agree on it too */
    bool has_threads;   /* that may be in the library at once */
    bool has_subjobs;   /* by -qmp-job */
    bool is_finalizing;
    bool is_watched;      /* by checksums or the ledger; the usual ways test only this */
    size_t trailer_bytes; /* of a checksum, or 0 */

    /*
     * The program's sends that were started here, less those that have settled here: received, or
     * parked for want of a receive. Summed over all ranks, it is what is still on its way.
     */
    int64_t unsettled;
};

extern struct job job;

struct transport_set {
    const struct transport *self;
    const struct transport *others[TRANSPORT_CHOICES]; /* NULL for those that the build lacks */
    const struct gpu_driver *gpus;                     /* likewise */
};

/* Joins the job. Every rank calls it, and it waits for all of them. */
bool job_open(const struct transport_set *transports, int thread_level, environment_lookup lookup,
              struct errmsg *err);

/* Leaves the job, once no rank needs anything more from this one. Ends every message. */
void job_close(void);

/* In a forked child. */
void job_disown(void);
