#include "mem/numa.h"

#include <linux/mempolicy.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NUMA_NODES_MAX = 1024, NEVER_CHOSEN = -2 };

static atomic_int preferred_node = NEVER_CHOSEN; /* relaxed: it orders nothing */

/* A policy that the user has given the process, as with numactl, is left alone. */
bool numa_prefer(int node)
{
    int policy = -1;

    return node < NUMA_NODES_MAX &&
           syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) == 0 &&
           policy == MPOL_DEFAULT &&
           atomic_exchange_explicit(&preferred_node, node, memory_order_relaxed) != node;
}

void numa_place(char *start, size_t bytes)
{
    int node = atomic_load_explicit(&preferred_node, memory_order_relaxed);
    uint64_t nodes[NUMA_NODES_MAX / 64] = {0};

    if (node == NEVER_CHOSEN)
        return;
    if (node >= 0)
        nodes[node / 64] = UINT64_C(1) << node % 64;
    syscall(SYS_mbind, start, bytes, node < 0 ? MPOL_DEFAULT : MPOL_PREFERRED, nodes,
            NUMA_NODES_MAX + 1UL, 0);
}
