/*
 * Start-up through MPI, for programs that call it beside QMP. No QMP message travels over it. The
 * program may initialise MPI before us, and may finalize it before us.
 */
#include "rte/backend.h"

#include "base/heap.h"
#include "base/log.h"

#include <mpi.h>
#include <qmp.h>
#include <string.h>
#include <unistd.h>

/* Without MPI there is no fence, so our last packets get this long to leave the adapter. */
enum { LINGER_MICROSECONDS = 100000 };

static MPI_Comm ours;
static int world_size, thread_level = MPI_THREAD_FUNNELED;
static int *nearby, nearby_count;

/* Those of all ranks, since a look-up must work without MPI. */
static struct values {
    char *all;
    size_t bytes_each;
} rounds[RTE_ROUNDS_MAX];

static bool mpi_is_alive(void)
{
    int is_finalized;

    return MPI_Finalized(&is_finalized) == MPI_SUCCESS && !is_finalized;
}

static void mpi_expect_threads(int level)
{
    /* Never less than FUNNELED: the progress thread exists, although it makes no MPI call. */
    if (level >= QMP_THREAD_SERIALIZED)
        thread_level = level == QMP_THREAD_MULTIPLE ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED;
}

static bool mpi_is_present(UNUSED environment_lookup lookup)
{
    return true;
}

static bool find_nearby_ranks(int rank)
{
    MPI_Comm machine;

    MPI_Comm_split_type(ours, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &nearby_count);
    nearby = heap_allocate((size_t)nearby_count, sizeof *nearby);
    if (nearby)
        MPI_Allgather(&rank, 1, MPI_INT, nearby, 1, MPI_INT, machine);
    MPI_Comm_free(&machine);
    return nearby != NULL;
}

static size_t mpi_nearby_ranks(int *ranks)
{
    if (ranks)
        memcpy(ranks, nearby, (size_t)nearby_count * sizeof *ranks);
    return (size_t)nearby_count;
}

static bool mpi_open(environment_lookup lookup, int *rank, int *size, struct errmsg *err)
{
    int is_initialized;

    if (!mpi_is_alive())
        return errmsg_set(err, "the program has finalized MPI already");
    MPI_Initialized(&is_initialized);
    if (!is_initialized && MPI_Init_thread(NULL, NULL, thread_level, &thread_level) != MPI_SUCCESS)
        return errmsg_set(err, "MPI_Init_thread has failed");
    MPI_Query_thread(&thread_level);
    MPI_Comm_dup(MPI_COMM_WORLD, &ours);
    MPI_Comm_rank(ours, rank);
    MPI_Comm_size(ours, &world_size);
    *size = world_size;
    if (!find_nearby_ranks(*rank))
        return errmsg_set(err, "out of memory");
    /* Under another MPI's launcher, each process gets a world of its own. */
    return world_size > 1 || rte_may_be_singleton(lookup, err);
}

static bool mpi_publish(unsigned round, const void *value, size_t bytes, struct errmsg *err)
{
    struct values *values = &rounds[round];
    int own_bytes = (int)bytes, longest = 0, rank;

    MPI_Comm_rank(ours, &rank);
    MPI_Allreduce(&own_bytes, &longest, 1, MPI_INT, MPI_MAX, ours);
    values->bytes_each = (size_t)longest;
    if (!(values->all = heap_allocate((size_t)world_size, values->bytes_each + 1)))
        return errmsg_set(err, "out of memory");
    if (bytes)
        memcpy(values->all + (size_t)rank * values->bytes_each, value, bytes);
    return MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, values->all, longest, MPI_BYTE, ours) ==
               MPI_SUCCESS ||
           errmsg_set(err, "MPI_Allgather has failed");
}

static bool mpi_lookup(unsigned round, int rank, void *value, size_t room,
                       UNUSED struct errmsg *err)
{
    const struct values *values = &rounds[round];

    memcpy(value, values->all + (size_t)rank * values->bytes_each,
           min_size(room, values->bytes_each));
    return true;
}

static bool mpi_fence(struct errmsg *err)
{
    if (mpi_is_alive())
        return MPI_Barrier(ours) == MPI_SUCCESS || errmsg_set(err, "MPI_Barrier has failed");
    usleep(LINGER_MICROSECONDS);
    return true;
}

static void mpi_close(void)
{
    for (size_t round = 0; round < RTE_ROUNDS_MAX; round++)
        free(rounds[round].all);
    free(nearby);
    if (!mpi_is_alive())
        return;
    MPI_Comm_free(&ours);
    MPI_Finalize();
}

static void mpi_abort(int code)
{
    if (mpi_is_alive())
        MPI_Abort(MPI_COMM_WORLD, code);
}

/* The program already has to treat a QMP call as an MPI call, as it must over any other QMP. */
static void mpi_progress(void)
{
    int is_main = thread_level >= MPI_THREAD_SERIALIZED, has_message;

    if (!mpi_is_alive())
        return;
    if (!is_main)
        MPI_Is_thread_main(&is_main);
    if (is_main)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, ours, &has_message, MPI_STATUS_IGNORE);
}

static void *mpi_group_split(void *parent, int color, int key)
{
    MPI_Comm *group = malloc(sizeof(MPI_Comm));

    if (!group)
        fatal(QMP_NOMEM_ERR, "out of memory for an MPI communicator");
    *group = MPI_COMM_NULL;
    if (mpi_is_alive())
        MPI_Comm_split(parent ? *(MPI_Comm *)parent : MPI_COMM_WORLD, color, key, group);
    return group;
}

static void mpi_group_free(void *group)
{
    if (mpi_is_alive() && *(MPI_Comm *)group != MPI_COMM_NULL)
        MPI_Comm_free(group);
    free(group);
}

const struct rte_backend rte_mpi = {
    .name = "MPI",
    .expect_threads = mpi_expect_threads,
    .is_present = mpi_is_present,
    .open = mpi_open,
    .publish = mpi_publish,
    .lookup = mpi_lookup,
    .nearby_ranks = mpi_nearby_ranks,
    .fence = mpi_fence,
    .close = mpi_close,
    .abort = mpi_abort,
    .progress = mpi_progress,
    .group_split = mpi_group_split,
    .group_free = mpi_group_free,
};
