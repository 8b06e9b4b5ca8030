/* Made-up machines, in hwloc's XML. Socket s has NUMA node s, and core c the threads c, c + cores,
 * ... */
#pragma once

#include <stdint.h>
#include <stdio.h>

struct machine {
    unsigned sockets, cores_per_socket, threads_per_core; /* 32 threads at most */
    unsigned switches_per_socket;                         /* each with an adapter */
    unsigned gpus_per_switch;                             /* at bus 0x12, 0x22, ... */
    const char *const *adapters;                          /* NULL for mlx5_0, mlx5_1, ... */
    uint32_t adapters_down;                               /* a bit for each */
    uint32_t forbidden_threads, forbidden_nodes;          /* by a cgroup */
};

void machine_write(const struct machine *machine, FILE *file);
