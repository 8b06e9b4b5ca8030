/* The variables by which a task that has joined no launcher can tell that it is one of several. */
#include "rte/backend.h"

#include <stdlib.h>

/* How to make a launcher offer PMI-1, and PMIx; NULL where it cannot. */
struct advice {
    const char *for_pmi1, *for_pmix;
};

static const struct advice slurm = {"srun --mpi=pmi2", "srun --mpi=pmix"};
static const struct advice pmi = {"qmp-run or MPICH's mpiexec, and let wrappers pass on PMI_FD or "
                                  "PMI_PORT"};
static const struct advice pmix = {NULL,
                                   "a launcher that sets PMIX_NAMESPACE and PMIX_RANK, and let "
                                   "wrappers pass on the PMIX_ variables"};
static const struct advice flux = {"flux run -o pmi=simple"};
static const struct advice cray = {NULL, "mpiexec --pmi=pmix or aprun --pmi=pmix"};
static const struct advice other = {"MPICH's mpiexec", "Open MPI's mpirun"};

enum variable_kind {
    TASK_COUNT,
    TASK_INDEX,
    /* Of a remote shell, which MPI's launchers use too: one of those may have started just us. */
    SHELL_INDEX,
};

/*
 * Only what a launcher gives to its tasks. SLURM_NTASKS, LSB_DJOB_NUMPROC, PBS_NP and their like
 * describe an allocation, and reach a job script in which a program really is alone.
 */
static const struct task_variable {
    const char *name;
    enum variable_kind kind;
    int64_t when_alone;
    const struct advice *advice;
} task_variables[] = {
    {"SLURM_STEP_NUM_TASKS", TASK_COUNT, 1, &slurm},
    {"FLUX_JOB_SIZE", TASK_COUNT, 1, &flux},
    {"PALS_LOCAL_SIZE", TASK_COUNT, 1, &cray},
    {"PMI_SIZE", TASK_COUNT, 1, &pmi},
    {"MPI_LOCALNRANKS", TASK_COUNT, 1, &pmi},
    {"OMPI_COMM_WORLD_SIZE", TASK_COUNT, 1, &pmix},
    {"JSM_NAMESPACE_SIZE", TASK_COUNT, 1, &pmix},
    {"MV2_COMM_WORLD_SIZE", TASK_COUNT, 1, &other},
    {"MPIRUN_NPROCS", TASK_COUNT, 1, &other},
    {"SLURM_PROCID", TASK_INDEX, 0, &slurm},
    {"FLUX_TASK_RANK", TASK_INDEX, 0, &flux},
    {"PALS_RANKID", TASK_INDEX, 0, &cray},
    {"ALPS_APP_PE", TASK_INDEX, 0, &cray},
    {"PMI_RANK", TASK_INDEX, 0, &pmi},
    {"PMI_ID", TASK_INDEX, 0, &pmi},
    {"OMPI_COMM_WORLD_RANK", TASK_INDEX, 0, &pmix},
    {"JSM_NAMESPACE_RANK", TASK_INDEX, 0, &pmix},
    {"PMIX_RANK", TASK_INDEX, 0, &pmix},
    {"MP_CHILD", TASK_INDEX, 0, &other},
    {"LSF_PM_TASKID", SHELL_INDEX, 1, &other},
    {"PBS_VNODENUM", SHELL_INDEX, 0, &other},
    {"PBS_NODENUM", SHELL_INDEX, 0, &other},
    {"PBS_TASKNUM", SHELL_INDEX, 1, &other},
};

/* 0 if there is none. OpenPBS writes its task numbers in hexadecimal, without 0x. */
static int64_t value_of(environment_lookup lookup, const struct task_variable *var)
{
    const char *text = lookup(var->name);
    int64_t value = rte_integer_variable(lookup, var->name);

    return !value && text && var->kind == SHELL_INDEX ? strtoll(text, NULL, 16) : value;
}

/* The highest count, which says most; else the first index. NULL if none is set. */
static const struct task_variable *find_variable(environment_lookup lookup)
{
    bool is_sole_mpi_task = rte_integer_variable(lookup, "PMI_SIZE") == 1 ||
                            rte_integer_variable(lookup, "OMPI_COMM_WORLD_SIZE") == 1;
    const struct task_variable *found = NULL;
    int64_t highest = 0;

    for (size_t i = 0; i < COUNT_OF(task_variables); i++) {
        const struct task_variable *var = &task_variables[i];
        int64_t value = value_of(lookup, var);

        if (value <= var->when_alone || (var->kind == SHELL_INDEX && is_sole_mpi_task) ||
            (found && (var->kind != TASK_COUNT || value <= highest)))
            continue;
        found = var;
        highest = value;
    }
    return found;
}

static void advise(const struct advice *advice, struct errmsg *err)
{
    const char *for_pmix = WITH_PMIX ? advice->for_pmix : NULL;

    if (WITH_MPI)
        errmsg_append(err, "This QMP starts through MPI. Use the launcher of that MPI, whose "
                           "compiler qmp-config --cc names");
    else if (for_pmix && advice->for_pmi1)
        errmsg_append(err, "Use %s or %s", for_pmix, advice->for_pmi1);
    else if (for_pmix || advice->for_pmi1)
        errmsg_append(err, "Use %s", for_pmix ? for_pmix : advice->for_pmi1);
    else
        errmsg_append(err, "Use a QMP that was built with PMIx, which this one was not");
}

bool rte_may_be_singleton(environment_lookup lookup, struct errmsg *err)
{
    const struct task_variable *var = find_variable(lookup);

    if (!var)
        return true;
    errmsg_set(err,
               "%s says that this is one of %.20s tasks, but their launcher offers no interface "
               "that this QMP speaks, so each would run as a job of its own. ",
               var->name, var->kind == TASK_COUNT ? lookup(var->name) : "several");
    advise(var->advice, err);
    if (WITH_MPI)
        errmsg_append(err, "; or unset %s to run alone.", var->name);
    else
        errmsg_append(err, "; or put qmp-run -n 1 before the program to run it alone.");
    return false;
}
