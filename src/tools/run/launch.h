/* One job of qmp-run. */
#pragma once

#include "relay.h"
#include "rte/pmi_line.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/types.h>

enum { RANKS_MAX = 4096 };

enum pmi_phase { PMI_SILENT, PMI_JOINED, PMI_IN_BARRIER, PMI_FINALIZED };

struct rank {
    pid_t pid; /* 0 once it has ended */
    struct pmi_stream pmi;
    enum pmi_phase phase;
    struct relay output, errors;
};

struct launch {
    int size;
    bool binds;
    char **command;

    struct rank *ranks;
    struct pollfd *watches;
    int signals;
    int running;
    int in_barrier;
    void *values; /* PMI's key-value space, as a tsearch tree */

    bool has_failed;
    int status;
    char verdict[512];                  /* printed last, after all that the ranks had to say */
    uint64_t terminate_time, kill_time; /* 0 while not due */

    /* What the ranks inherit, and we have changed for ourselves. */
    sigset_t original_mask;
    struct rlimit original_files;
};

/*
 * The first failure decides the exit status and is printed, unless `format` is NULL. The ranks are
 * asked to end after `grace`, and killed a little later.
 */
PRINTF_LIKE(4, 5)
void launch_fail(struct launch *launch, int status, uint64_t grace, const char *format, ...);

/* Starts all ranks, or calls launch_fail. */
void spawn_ranks(struct launch *launch);

/* Answers what the rank has sent. */
void pmi_serve(struct launch *launch, int rank);
void pmi_forget_values(struct launch *launch);

/* For the relays; `owner` is the launch. */
void supervise_until_writable(void *owner, int descriptor);

/* Runs the job to its end, and returns the exit status. */
int supervise(struct launch *launch);
