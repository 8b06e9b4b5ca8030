/* The workloads over MPI's persistent requests. */
#include "exchange.h"

#include <mpi.h>
#include <stdlib.h>

const bool takes_any_memory = true;

static MPI_Request requests[MESSAGES];
static MPI_Datatype type;

void job_begin(int *argc, char ***argv)
{
    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

void job_end(void)
{
    MPI_Finalize();
}

void sum(double *restrict values, int n)
{
    MPI_Allreduce(MPI_IN_PLACE, values, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

char *memory_get(UNUSED int i, size_t bytes)
{
    return aligned_alloc(CACHE_LINE, bytes);
}

void memory_put(int i)
{
    free(buffers[i]);
}

void start_one(int i)
{
    MPI_Start(&requests[i]);
}

void wait_one(int i)
{
    MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

void start_all(void)
{
    MPI_Startall(MESSAGES, requests);
}

void wait_all(void)
{
    MPI_Waitall(MESSAGES, requests, (MPI_Status[MESSAGES]){0});
}

void declare(const struct workload *w)
{
    int length = w->block ? 1 : (int)w->bytes;

    type = MPI_BYTE;
    if (w->block) {
        MPI_Type_vector((int)(w->bytes / w->block), (int)w->block, 2 * (int)w->block, MPI_BYTE,
                        &type);
        MPI_Type_commit(&type);
    }
    for (int i = 0; i < FACES; i++) {
        MPI_Recv_init(buffers[i], length, type, peer_of(i), 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Send_init(buffers[FACES + i], length, type, peer_of(FACES + i), 0, MPI_COMM_WORLD,
                      &requests[FACES + i]);
    }
}

void undeclare(const struct workload *w)
{
    for (int i = 0; i < MESSAGES; i++)
        MPI_Request_free(&requests[i]);
    if (w->block)
        MPI_Type_free(&type);
}
