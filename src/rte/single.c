/* No launcher: a job of one rank. */
#include "rte/backend.h"

#include "base/heap.h"

#include <inttypes.h>
#include <string.h>

static struct {
    void *copy;
    size_t bytes;
} values[RTE_ROUNDS_MAX];

bool rte_may_run_alone(environment_lookup lookup, struct fault *fault)
{
    /* Not SLURM_NTASKS: salloc exports that to a shell in which a program really is alone. */
    static const struct {
        const char *name, *cure;
    } task_counts[] = {
        {"SLURM_STEP_NUM_TASKS", "Use srun --mpi=pmix or --mpi=pmi2"},
        {"PMI_SIZE", "Use qmp-run or MPICH's mpiexec, and let wrappers pass on PMI_FD"},
        {"OMPI_COMM_WORLD_SIZE", "Use a QMP with PMIx, and put libpmix.so.2 on the library path"},
        {"MV2_COMM_WORLD_SIZE", "Use MVAPICH's mpiexec in place of mpirun_rsh"},
    };
    int64_t most = 1;

    for (size_t i = 0; i < COUNT_OF(task_counts); i++) {
        const char *text = lookup(task_counts[i].name);
        int64_t tasks;

        if (!text || !parse_integer(text, &tasks) || tasks <= most)
            continue;
        most = tasks;
        fault_set(fault,
                  "%s says that this is one of %" PRId64 " tasks, but their launcher offers no "
                  "interface that QMP speaks, so each would run as a job of its own. %s; or unset "
                  "%s to run alone.",
                  task_counts[i].name, tasks, task_counts[i].cure, task_counts[i].name);
    }
    return most == 1;
}

static bool single_open(environment_lookup lookup, int *rank, int *size, struct fault *fault)
{
    *rank = 0;
    *size = 1;
    return rte_may_run_alone(lookup, fault);
}

static bool single_publish(unsigned round, const void *value, size_t bytes, struct fault *fault)
{
    if (!bytes)
        return true;
    if (!(values[round].copy = heap_allocate(1, bytes)))
        return fault_set(fault, "out of memory");
    memcpy(values[round].copy, value, values[round].bytes = bytes);
    return true;
}

static bool single_lookup(unsigned round, int rank, void *value, size_t room, struct fault *fault)
{
    if (rank != 0 || !values[round].copy)
        return fault_set(fault, "a job without a launcher has no rank %d", rank);
    memcpy(value, values[round].copy, min_size(room, values[round].bytes));
    return true;
}

static void single_close(void)
{
    for (size_t round = 0; round < RTE_ROUNDS_MAX; round++) {
        free(values[round].copy);
        values[round].copy = NULL;
    }
}

static bool single_fence(struct fault *fault)
{
    (void)fault;
    return true;
}

const struct rte_backend rte_single = {
    .name = "no launcher",
    .open = single_open,
    .publish = single_publish,
    .lookup = single_lookup,
    .fence = single_fence,
    .close = single_close,
};
