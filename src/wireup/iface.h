/*
 * Opens the transports, best first, until one of them is found to connect all ranks. So a job on
 * one host touches no adapter, and a job on InfiniBand does not load UCX.
 */
#pragma once

#include "job/job.h"
#include "rte/rte.h"
#include "wireup/rail_match.h"

enum { NO_RANK = INT32_MAX };

/* Of one transport, for a bootstrap reduction. The numbers are the lowest such rank, or NO_RANK. */
struct reachability {
    int32_t first_with, first_without;
    int32_t first_missing; /* it knows why the transport falls short, and the user may not */
    int32_t first_misspeller;
    int32_t is_connected; /* it takes every rank to every other */
    int32_t needs_thread;
};

/* What a rank publishes of one transport. */
struct address_record {
    struct reachability reach;
    uint64_t rail_count;
    struct rail rails[PORTS_OPEN_MAX];
    _Alignas(8) char addresses[RTE_VALUE_BYTES - 128]; /* in turn, each padded to 8 bytes */
};

/* This rank's side of one transport. */
struct transport_state {
    const char *name;
    unsigned round;
    bool is_published; /* by all ranks, in this round */
    bool is_missed;    /* this rank is the one to tell the user that the job goes without it */
    bool has_ports;    /* of a kind that the transport drives, even if none can be used */
    struct iface *ifaces[PORTS_OPEN_MAX];
    struct rail rails[PORTS_OPEN_MAX];
    size_t count;
    struct errmsg why_not; /* if there are none, or they do not reach all ranks */
};

extern struct transport_state transport_states[TRANSPORT_CHOICES];

struct transport_set {
    const struct transport *self;
    const struct transport *others[TRANSPORT_CHOICES]; /* NULL for those that the build lacks */
    const struct gpu_driver *gpus;                     /* likewise */
};

/* Every rank calls it, and it waits for all of them. */
bool ifaces_open(const struct transport_set *transports, bool has_progress_thread,
                 struct errmsg *err);
void ifaces_close(void);

/* The first port that this rank has chosen, or NULL. */
const char *ifaces_home_port(void);
