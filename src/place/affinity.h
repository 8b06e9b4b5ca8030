/* Affinity: the choice of ports, of a NUMA node, and of cores for progress threads. */
#pragma once

#include "config/settings.h"
#include "place/hw_topo.h"

/* The bindings of the job's ranks on this host, in order of rank. */
struct local_ranks {
    const cpu_set_t *bindings;
    size_t count;
    size_t own;
};

enum { PORT_OPTIONS_MAX = 64 };

struct port_option {
    const char *name;
    uint64_t subnet;
    uint8_t ordinal; /* among all ports of the host */
};

struct port_choice {
    size_t options[RAILS_MAX + 1]; /* indices; the first carries the packets */
    size_t count;
    bool has_fallback; /* the last is only for peers that share no subnet with the others */
};

/*
 * Takes the nearest of `options`, of which there is at least one. Ranks with the same nearest ports
 * take them in turn. With SETTING_AUTO for `rails`, they share them all out.
 */
struct port_choice choose_ports(const struct hw_topo *topo, const struct local_ranks *local_ranks,
                                const struct port_option options[], size_t count, int64_t rails);

/* Adds the option on the subnet that all ranks have, unless a chosen port is on it. */
void choose_fallback(struct port_choice *choice, const struct port_option options[], size_t common);

/*
 * The option for the memory of this GPU: the `preferred` one unless it is on another PCIe switch,
 * and else the nearest on the GPU's own. GPUs that share a switch take its ports in turn. Or NULL.
 */
const struct port_option *choose_port_for_gpu(const struct hw_topo *topo, const char *gpu_name,
                                              const struct port_option options[], size_t count,
                                              const char *preferred);

/*
 * The GPU that CUDA most likely gives a program which takes the one of its local rank. `visible` is
 * CUDA_VISIBLE_DEVICES, or NULL. NULL if there is none, or if that list does not tell.
 */
const struct resource *guess_gpu(const struct hw_topo *topo, size_t local_rank,
                                 const char *visible);

/* The NUMA node of all the rank's cores, or -1 if there is no such one. */
int choose_numa_node(const struct hw_topo *topo);

/* How many hardware threads of the rank's binding are left for it, beside its program's. */
size_t count_spare_threads(const struct local_ranks *local_ranks, size_t program_threads);

/*
 * The hardware thread for one of this rank's progress threads, or -1 if none is spare. It is as
 * near to `adapter`, which may be NULL, as can be, and then on a core of its own if possible.
 */
int choose_thread_cpu(const struct hw_topo *topo, const struct local_ranks *local_ranks,
                      size_t program_threads, const struct resource *adapter, size_t thread);
