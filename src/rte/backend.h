/* One way of talking to launchers. The functions mean what their namesakes in rte.h mean. */
#pragma once

#include "base/errmsg.h"
#include "base/parse.h"

enum { RTE_VALUE_BYTES = 8192, RTE_ROUNDS_MAX = 64 };

struct rte_backend {
    const char *name;
    /* Whether the environment says that such a launcher started us. */
    bool (*is_present)(environment_lookup lookup);
    bool (*open)(environment_lookup lookup, int *rank, int *size, struct errmsg *err);
    bool (*publish)(unsigned round, const void *value, size_t bytes, struct errmsg *err);
    bool (*lookup)(unsigned round, int rank, void *value, size_t room, struct errmsg *err);
    /* Optional. Returns their number, or 0 if unknown; stores them unless `ranks` is NULL. */
    size_t (*nearby_ranks)(int *ranks);
    bool (*fence)(struct errmsg *err);
    bool (*has_gone)(void); /* optional */
    void (*close)(void);
    void (*abort)(int code); /* may return */

    /* Only MPI has these. */
    void (*expect_threads)(int level);
    void (*progress)(void);
    void *(*group_split)(void *parent, int color, int key);
    void (*group_free)(void *group);
};

/* An empty one is as good as none. */
static inline bool rte_has_variable(environment_lookup lookup, const char *name)
{
    return lookup(name) && *lookup(name);
}

/* 0 if it is missing, or is not a number. */
static inline int64_t rte_integer_variable(environment_lookup lookup, const char *name)
{
    const char *text = lookup(name);
    int64_t value;

    return text && parse_integer(text, &value) ? value : 0;
}

enum { FENCE_TICK_MS = 100 };

/* Called at the start of a fence and then ten times a second, with the time waited; or NULL. */
extern void (*rte_fence_watchdog)(uint64_t waited);

/* Starts as zeros. */
struct fence_timer {
    uint64_t last_tick, waited;
};

/* A back end calls this at least every FENCE_TICK_MS while it waits in a fence. */
void rte_fence_tick(struct fence_timer *timer);

/* A socket that is connected to the HOST:PORT of PMI_PORT, or -1. */
int pmi_port_connect(const char *place, struct errmsg *err);

extern const struct rte_backend rte_single, rte_pmi1, rte_pmi1_port, rte_pmix, rte_mpi;

/*
 * False if a launcher started several tasks although no back end can talk to it. Each would
 * believe that it is alone, and they would overwrite one another's files.
 */
bool rte_may_be_singleton(environment_lookup lookup, struct errmsg *err);
