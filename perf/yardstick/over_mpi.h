/* The workloads over MPI persistent requests, which is how QMP runs on clusters today. */
#include <mpi.h>

typedef void *memory;
typedef struct {
    int count;
    MPI_Datatype type;
    MPI_Request request[2 * FACES];
} channel;

static void job_begin(int *argc, char ***argv)
{
    int provided;
    MPI_Init_thread(argc, argv, THREADS ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
}

static void job_end(void)
{
    MPI_Finalize();
}
static int supports(const workload *w)
{
    return w != NULL;
}
static char *memory_get(memory *m, size_t bytes)
{
    return *m = aligned_alloc(LINE, bytes);
}
static void memory_put(memory *m)
{
    free(*m);
}
static void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void broadcast(void *data, size_t bytes)
{
    MPI_Bcast(data, (int)bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void sum(double *values, int count)
{
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void channel_open(channel *c, const exchange *x)
{
    int length = x->block ? 1 : (int)x->bytes;
    c->type = MPI_BYTE;
    if (x->block) {
        MPI_Type_vector((int)(x->bytes / x->block), (int)x->block, 2 * (int)x->block, MPI_BYTE,
                        &c->type);
        MPI_Type_commit(&c->type);
    }
    c->count = 0;
    for (int i = 0; i < x->receives; i++)
        MPI_Recv_init(x->in[i], length, c->type, !rank, 0, MPI_COMM_WORLD, &c->request[c->count++]);
    for (int i = 0; i < x->sends; i++)
        MPI_Send_init(x->out[i], length, c->type, !rank, 0, MPI_COMM_WORLD,
                      &c->request[c->count++]);
}

static void channel_run(channel *c)
{
    MPI_Status status[2 * FACES];
    MPI_Startall(c->count, c->request);
    MPI_Waitall(c->count, c->request, status);
}

static void channel_close(channel *c)
{
    for (int i = 0; i < c->count; i++)
        MPI_Request_free(&c->request[i]);
    if (c->type != MPI_BYTE)
        MPI_Type_free(&c->type);
}
