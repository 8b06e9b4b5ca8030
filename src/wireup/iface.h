/*
 * Opens the transports, best first, until one of them is found to connect all ranks. So a job on
 * one host touches no adapter, and a job on InfiniBand does not load UCX.
 */
#pragma once

#include "job/job.h"
#include "rte/rte.h"
#include "wireup/rail_match.h"

/* Of the ranks that a bootstrap reduction has covered. The numbers are from boot_rank_mark. */
struct reachability {
    bool is_apart; /* the latest transport does not take every rank to every other */
    bool needs_thread;
    uint32_t first_misspeller, first_with_warning;
    struct availability {
        uint32_t first_with, first_without;
        uint32_t first_missing; /* it knows why the transport falls short, and the user may not */
    } transports[TRANSPORT_CHOICES];
};

/* What a rank publishes of one transport. */
struct address_record {
    struct reachability reach;
    uint8_t rail_count;
    /* Each struct rail is followed by its address, padded to 8 bytes. */
    _Alignas(8) char rails[RTE_VALUE_BYTES - 128];
};

/* This rank's side of one transport. */
struct transport_state {
    const char *name;
    unsigned round;
    bool is_published; /* by all ranks, in this round */
    bool is_missed;    /* this rank is the one to tell the user that the job goes without it */
    bool has_ports;    /* of a kind that the transport drives, even if none can be used */
    bool is_cut_off_here, is_cut_off_elsewhere; /* see struct port_plan */
    struct iface *ifaces[PORTS_OPEN_MAX];
    struct rail rails[PORTS_OPEN_MAX];
    size_t count;
    struct iface *for_gpus[GPU_PORTS_MAX]; /* opened after init, and not published */
    struct errmsg why_not;                 /* if there are none, or they do not reach all ranks */
    struct errmsg warning; /* of a lost port; only the first rank that has one prints it */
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

/*
 * The interface on this port that is kept for device memory, which it opens if need be. It is never
 * one from init, since an interface has only one connection to each rank. NULL, with an error.
 */
struct iface *iface_for_gpus(const char *port, struct errmsg *err);

/* The first port that this rank has chosen, or NULL. */
const char *ifaces_home_port(void);
