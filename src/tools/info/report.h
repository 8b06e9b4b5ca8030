/* What qmp-info has found out, and the two ways of printing it. */
#pragma once

#include "check.h"
#include "gpu.h"
#include "job/job.h"
#include "place/grid.h"
#include "place/hw_topo.h"

enum { NEIGHBOURS_MAX = 2 * GRID_AXES_MAX, CPU_LIST_BYTES = 96, GPUS_MAX = 32 };

struct rank_row {
    int rank;
    char host[HOST_NAME_BYTES];
    char cpus[CPU_LIST_BYTES];
    char adapters[CPU_LIST_BYTES]; /* with commas */
    int local_rank, numa_node;
    int workers, worker_cpu;
    int neighbour_count;
    struct neighbour {
        int rank;
        int rails;
        bool answers;
        char transport[8]; /* "none" if it cannot be reached */
    } neighbours[NEIGHBOURS_MAX];
};

struct proposal {
    int axes; /* 0 if there is none */
    int lattice[GRID_AXES_MAX], extents[GRID_AXES_MAX], order[GRID_AXES_MAX];
};

struct build_option {
    const char *name;
    bool is_built;
};

struct report {
    struct errmsg problem;                    /* why the job cannot start, or "" */
    const struct build_option *build_options; /* ends with a NULL name */
    const char *launcher;
    const char *settings_file; /* or "" */
    struct settings settings;

    uint64_t lock_limit; /* the hard one; UINT64_MAX for none */
    struct errmsg lock_advice;
    const struct hw_topo *topo;
    char cpus[CPU_LIST_BYTES];
    struct port_summary *ports;
    size_t port_count;
    struct transport_report {
        bool is_usable;
        struct errmsg detail; /* its device, or why not */
    } transports[TRANSPORT_CHOICES];

    struct gpu_summary gpus[GPUS_MAX];
    struct errmsg gpu_paths[GPUS_MAX]; /* between hosts */
    const char *gpu_path_within_host;
    size_t gpu_count;
    bool adapter_takes_dma_buf, has_peer_memory;
    struct errmsg cuda_problem; /* if there are none */

    int ranks;
    int64_t rows_wanted;   /* from rank 0 on; some ranks with silent neighbours follow */
    struct rank_row *rows; /* none if the job has not started */
    size_t row_count;
    struct check *check; /* NULL unless one has run */
    struct proposal proposal;
    struct proposal even_proposal; /* the best with even local extents, which the clients need */
};

/*
 * A collective, in which only rank 0 gets the rows. With `check` it runs one, and else it tries the
 * neighbours. False, on all, if rank 0 has a problem.
 */
bool report_on_job(struct report *report, const struct check_limits *check);

/* Once the job is over, or has failed to start. */
void report_on_host(struct report *report);

/* As in "0-3,8"; cut short with "..." if need be. */
void describe_cpus(const cpu_set_t *cpus, char text[CPU_LIST_BYTES]);

void print_text(const struct report *report);
void print_json(const struct report *report);
