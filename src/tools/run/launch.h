/* One job of qmp-run. */
#pragma once

#include "iofwd.h"
#include "rte/pmi_line.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/types.h>

enum { RANKS_MAX = 4096, STATUS_OF_SIGNAL = 128 };

enum pmi_phase { PMI_SILENT, PMI_JOINED, PMI_IN_BARRIER, PMI_FINALIZED };

struct rank {
    pid_t pid; /* 0 once it has ended */
    struct pmi_stream pmi;
    enum pmi_phase phase;
    struct iofwd output, errors;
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

    struct sink sinks[2]; /* our standard output, and error */
    bool joins_streams; /* they are one file, as after 2>&1; a rank's one pipe keeps their order */
    uint64_t next_prompt_time;
    uint64_t time_held_up; /* by sinks that had no room */

    bool has_failed;
    int status;
    char failure_text[512];             /* printed last, after all that the ranks had to say */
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

/* Before the ranks are started. */
void output_open(struct launch *launch);

/* Waits for output, and passes it on; or for anything else. Returns whether there was output. */
bool output_poll(struct launch *launch);

/* After the last rank has ended. It ends what a job that has failed has left behind. */
void output_close(struct launch *launch);

/* Exits at once, for a signal that comes when no rank is left to take it. */
_Noreturn void output_abandon(struct launch *launch, int signal);

/* A line of our own, on the standard error stream. */
void output_say(struct launch *launch, const char *text);

/*
 * Waits for signals, PMI requests, and as many other watches as the caller has filled in, and deals
 * with the first two. A timer runs only while something is due, so the launcher of a quiet job
 * takes no time from it.
 */
void supervise_once(struct launch *launch, size_t others, bool needs_timer);
struct pollfd *supervise_other_watches(const struct launch *launch);

/* For the sinks; `context` is the launch. */
void supervise_until_writable(void *context, int descriptor);

/* Runs the job to its end, and returns the exit status. */
int supervise(struct launch *launch);
