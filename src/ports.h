/* What a transport says of its host's ports, before any of them is opened. */
#pragma once

#include "base/errmsg.h"
#include "config/settings.h"

enum { PORT_NAME_BYTES = 80 };

struct port_summary {
    char name[PORT_NAME_BYTES];
    uint64_t subnet;      /* ports with the same number can be expected to reach each other */
    uint64_t score;       /* the higher is preferred */
    const char *handicap; /* a clause that explains a low score, or NULL */
    bool is_supported;    /* it is of a kind that the transport drives */
    bool is_candidate;    /* it works, and the user has left the choice to us */
    bool is_eligible;     /* if not, the problem says why, and what to do */
    struct errmsg problem;
    /* For people. */
    unsigned megabits;
    const char *state, *link_layer;
    char gid[48];
};

/* Always returns false, for `is_eligible`. */
static inline bool port_yield(struct port_summary *port, const struct port_summary *better)
{
    return errmsg_set(&port->problem,
                      "%s is preferred to it%s; name it in QMP_VERBS_DEVICE to use it",
                      better->name, port->handicap ? port->handicap : "");
}

/* A probe is a datagram that tests whether one port reaches another. It gets no reply. */
struct prober;

enum { PROBED_PORTS_MAX = 32, PROBE_ADDRESS_BYTES = 30 };

/* A rank's candidate ports, the best first. */
struct port_offer {
    uint8_t count;
    struct offered_port {
        uint8_t tier; /* 0 for those with the highest score, 1 for the next, and so on */
        uint8_t address[PROBE_ADDRESS_BYTES];
    } ports[PROBED_PORTS_MAX];
};

struct probe_result {
    uint32_t senders; /* a bit for each port of the other rank whose probes have come */
    /* The rest is for a port that has got none. */
    bool is_inconclusive; /* a connection may find a way that probes cannot */
    bool is_mismatched;   /* the two ports are set up differently */
    struct errmsg cause;  /* or "" if only the network is to blame */
};

struct port_ops {
    /*
     * The host's ports, in the same order on like hosts; the caller frees them. Unless one is
     * eligible, `err` says why.
     */
    struct port_summary *(*list)(const struct settings *settings, size_t *count,
                                 struct errmsg *err);

    /*
     * Fills in the addresses of an offer, whose ports are those at `ordinals` in the list. From
     * then on the adapters take probes by themselves. NULL if the process is short of resources.
     */
    struct prober *(*open_prober)(const struct settings *settings, const struct port_summary list[],
                                  const uint8_t ordinals[], struct port_offer *offer);
    /*
     * Returns when the probes have left. Unless it is to be thorough, it sends only a few, between
     * the ports of tier 0, and does not repeat unanswered ARP requests for `patience` nanoseconds.
     */
    void (*send_probes)(struct prober *prober, const struct port_offer targets[], size_t count,
                        bool is_thorough, uint64_t patience);
    /* What one port has got since the last call. In between, only one rank may send to it. */
    void (*collect_probes)(struct prober *prober, size_t port, const struct port_offer *sender,
                           struct probe_result *result);
    void (*close_prober)(struct prober *prober);
};
