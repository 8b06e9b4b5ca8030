/* Messages are persistent requests, and strided ones have a vector type. Errors end the job. */
#include "buffer.h"
#include "library.h"
#include "options.h"
#include "tools/json_writer.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct exchange {
    int count;
    MPI_Request requests[];
};

struct sum {
    double *values;
    int count;
};

const char library_name[] = "MPI";
const char library_program[] = "qmp-perf-mpi";
const bool library_is_baseline = false;

static bool has_ignored_options;
static int local_rank;
static MPI_Op addition;

/* Each MPI has its own ways, and they belong on its launcher's command line. */
void library_configure(const struct options *options)
{
    has_ignored_options = options->device || options->transport || options->uses_rdma_cm ||
                          options->gid_index != OPTION_UNSET;
}

static void add(void *values, void *sum, int *count, UNUSED MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++)
        ((double *)sum)[i] += ((const double *)values)[i];
}

void library_start(int *argc, char ***argv, enum thread_level level)
{
    static const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_MULTIPLE};
    MPI_Comm host;
    int provided;

    MPI_Init_thread(argc, argv, levels[level], &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &ranks.own);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks.count);
    if (provided < levels[level])
        bench_fatal("this MPI does not provide thread level %s", thread_level_names[level]);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_free(&host);
    MPI_Op_create(add, false, &addition);
    if (has_ignored_options && !ranks.own)
        fprintf(stderr, "-d, -x, -R and --transport do not steer MPI; tell its launcher instead\n");
}

void library_stop(void)
{
    MPI_Op_free(&addition);
    MPI_Finalize();
}

void library_abort(const char *cause)
{
    fprintf(stderr, "rank %d: %s\n", ranks.own, cause);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

/* The first clause of what may be pages. */
const char *library_version(void)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;

    MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    for (char *tab = version; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return version;
}

const char *library_transport(int rank)
{
    return rank == ranks.own ? "self" : "mpi";
}

int library_local_rank(void)
{
    return local_rank;
}

void library_describe(void)
{
    json_open("devices", '{');
    json_close('}');
    json_open("settings", '{');
    json_close('}');
}

char *library_allocate(size_t bytes, void **allocation)
{
    MPI_Alloc_mem((MPI_Aint)align_up(bytes + 1, CACHE_LINE) + (MPI_Aint)CACHE_LINE, MPI_INFO_NULL,
                  allocation);
    return (char *)align_up((uintptr_t)*allocation, CACHE_LINE);
}

void library_free(void *allocation)
{
    MPI_Free_mem(allocation);
}

void library_name_neighbours(UNUSED const int extents[], UNUSED int axes, UNUSED int first_axis)
{
}

static void declare_one(const struct message *message, MPI_Request *request)
{
    const struct buffer *buffer = message->buffer;
    MPI_Datatype type = MPI_BYTE;
    int count = (int)buffer->bytes;

    if (buffer->blocks > 1) {
        MPI_Type_create_hvector((int)buffer->blocks, (int)buffer->block,
                                (MPI_Aint)buffer_stride(buffer), MPI_BYTE, &type);
        MPI_Type_commit(&type);
        count = 1;
    }
    if (message->is_send)
        MPI_Send_init(buffer->start, count, type, message->peer, message->tag, MPI_COMM_WORLD,
                      request);
    else
        MPI_Recv_init(buffer->start, count, type, message->peer, message->tag, MPI_COMM_WORLD,
                      request);
    if (buffer->blocks > 1)
        MPI_Type_free(&type);
}

static void *declare(const struct message messages[], size_t count)
{
    struct exchange *exchange = allocate(1, sizeof *exchange + count * sizeof(MPI_Request));

    exchange->count = (int)count;
    for (size_t i = 0; i < count; i++)
        declare_one(&messages[i], &exchange->requests[i]);
    return exchange;
}

static void start(void *declared)
{
    struct exchange *exchange = declared;

    MPI_Startall(exchange->count, exchange->requests);
}

static void await(void *declared)
{
    /* GCC takes MPICH's MPI_STATUSES_IGNORE for an array of no elements. */
    MPI_Status *volatile no_statuses = MPI_STATUSES_IGNORE;
    struct exchange *exchange = declared;

    MPI_Waitall(exchange->count, exchange->requests, no_statuses);
}

static void release(void *declared)
{
    struct exchange *exchange = declared;

    for (int i = 0; i < exchange->count; i++)
        MPI_Request_free(&exchange->requests[i]);
    free(exchange);
}

const struct backend library = {declare, NULL, start, await, release};

static void reduce(void *values, size_t count, MPI_Datatype type, MPI_Op operation)
{
    MPI_Allreduce(MPI_IN_PLACE, values, (int)count, type, operation, MPI_COMM_WORLD);
}

void library_barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void broadcast(void *data, size_t bytes)
{
    MPI_Bcast(data, (int)bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
}

void library_sum(double values[], size_t count)
{
    reduce(values, count, MPI_DOUBLE, MPI_SUM);
}

static void sum_floats(float values[], size_t count)
{
    reduce(values, count, MPI_FLOAT, MPI_SUM);
}

static void sum_extended(long double values[], size_t count)
{
    reduce(values, count, MPI_LONG_DOUBLE, MPI_SUM);
}

static void sum_int(int *value)
{
    reduce(value, 1, MPI_INT, MPI_SUM);
}

double library_max(double value)
{
    reduce(&value, 1, MPI_DOUBLE, MPI_MAX);
    return value;
}

double library_min(double value)
{
    reduce(&value, 1, MPI_DOUBLE, MPI_MIN);
    return value;
}

static void exclusive_or(unsigned long *value)
{
    reduce(value, 1, MPI_UNSIGNED_LONG, MPI_BXOR);
}

void library_allgather(void *all, const void *own, size_t bytes)
{
    MPI_Allgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void alltoall(char *receive, char *send, size_t bytes)
{
    MPI_Alltoall(send, (int)bytes, MPI_BYTE, receive, (int)bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void sum_by_function(double values[], size_t count)
{
    reduce(values, count, MPI_DOUBLE, addition);
}

static int split(void)
{
    MPI_Comm half;
    int number;

    MPI_Comm_split(MPI_COMM_WORLD, ranks.own % 2, ranks.own, &half);
    MPI_Comm_rank(half, &number);
    MPI_Comm_free(&half);
    return number;
}

static void *declare_sum(double values[], size_t count)
{
    struct sum *sum = allocate(1, sizeof *sum);

    *sum = (struct sum){values, (int)count};
    return sum;
}

/* Persistent collectives came only with MPI 4. */
static void run_sum(void *sum)
{
    const struct sum *declared = sum;
    MPI_Request request;

    MPI_Iallreduce(MPI_IN_PLACE, declared->values, declared->count, MPI_DOUBLE, MPI_SUM,
                   MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void free_sum(void *sum)
{
    free(sum);
}

const struct other_collectives library_collectives = {
    .broadcast = broadcast,
    .sum_floats = sum_floats,
    .sum_extended = sum_extended,
    .sum_int = sum_int,
    .exclusive_or = exclusive_or,
    .alltoall = alltoall,
    .sum_by_function = sum_by_function,
    .split = split,
    .declare_sum = declare_sum,
    .run_sum = run_sum,
    .free_sum = free_sum,
};
