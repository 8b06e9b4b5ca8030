/*
 * As in QMP 2.5.3, memory comes from malloc, every message is a persistent request even if it is
 * used once, and a strided one has a datatype of its own. That library's checks and most of its
 * small allocations are left out, so this is a little faster than it is.
 */
#include "calls.h"

#include "bench/library.h"

#include <mpi.h>
#include <stdlib.h>

/* A message by rank has this tag, and one with a direction has the tag on that side of it. */
enum { TAG = 1 };

struct msgmem {
    void *base;
    int count;
    MPI_Datatype type;
};

struct handle {
    int count;
    bool is_multiple;
    MPI_Request requests[PARTS_MAX];
};

/* Unlike `allocate` it uses malloc, whose cache for small blocks calloc may bypass. */
static void *new_object(size_t bytes)
{
    void *object = malloc(bytes);

    if (!object)
        bench_fatal("out of memory for a message");
    return object;
}

/* Every endpoint has its rank. */
static void declare_topology(UNUSED const int extents[AXES])
{
}

static char *allocate_memory(size_t bytes, void **allocation)
{
    *allocation = malloc(bytes + CACHE_LINE);
    return (char *)align_up((uintptr_t)*allocation, CACHE_LINE);
}

static MPI_Datatype strided_array(const struct buffer *buffer)
{
    int first = (int)blocks_in_first_half(buffer), blocks[] = {first, (int)buffer->blocks - first};
    MPI_Aint stride = (MPI_Aint)buffer_stride(buffer);
    MPI_Datatype halves[2], whole;

    for (int i = 0; i < 2; i++)
        MPI_Type_create_hvector(blocks[i], (int)buffer->block, stride, MPI_BYTE, &halves[i]);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, first * stride}, halves, &whole);
    MPI_Type_commit(&whole);
    for (int i = 0; i < 2; i++)
        MPI_Type_free(&halves[i]);
    return whole;
}

static void *declare_msgmem(const struct buffer *buffer)
{
    struct msgmem *msgmem = new_object(sizeof *msgmem);

    *msgmem = buffer->gap ? (struct msgmem){buffer->start, 1, strided_array(buffer)}
                          : (struct msgmem){buffer->start, (int)buffer->bytes, MPI_BYTE};
    return msgmem;
}

static void free_msgmem(void *declared)
{
    struct msgmem *msgmem = declared;

    if (msgmem->type != MPI_BYTE)
        MPI_Type_free(&msgmem->type);
    free(msgmem);
}

static struct handle *new_handle(size_t count, bool is_multiple)
{
    struct handle *handle = new_object(sizeof *handle);

    *handle = (struct handle){(int)count, is_multiple};
    return handle;
}

static void *declare_send(void *declared, struct endpoint to)
{
    const struct msgmem *msgmem = declared;
    struct handle *handle = new_handle(1, false);

    MPI_Send_init(msgmem->base, msgmem->count, msgmem->type, to.rank, TAG + to.direction,
                  MPI_COMM_WORLD, handle->requests);
    return handle;
}

static void *declare_receive(void *declared, struct endpoint from)
{
    const struct msgmem *msgmem = declared;
    struct handle *handle = new_handle(1, false);

    MPI_Recv_init(msgmem->base, msgmem->count, msgmem->type, from.rank, TAG - from.direction,
                  MPI_COMM_WORLD, handle->requests);
    return handle;
}

static void *declare_multiple(void *parts[], size_t count)
{
    struct handle *handle = new_handle(count, true);

    for (size_t i = 0; i < count; i++) {
        handle->requests[i] = ((struct handle *)parts[i])->requests[0];
        free(parts[i]);
    }
    return handle;
}

static void *declare_pair(void *receive, void *send)
{
    return declare_multiple((void *[]){receive, send}, 2);
}

static void free_handle(void *declared)
{
    struct handle *handle = declared;

    for (int i = 0; i < handle->count; i++)
        MPI_Request_free(&handle->requests[i]);
    free(handle);
}

static void start(void *declared)
{
    struct handle *handle = declared;

    if (handle->is_multiple)
        MPI_Startall(handle->count, handle->requests);
    else
        MPI_Start(handle->requests);
}

static bool is_complete(void *declared)
{
    struct handle *handle = declared;
    MPI_Status statuses[PARTS_MAX];
    int is_done;

    if (handle->is_multiple)
        MPI_Testall(handle->count, handle->requests, &is_done, statuses);
    else
        MPI_Test(handle->requests, &is_done, statuses);
    return is_done;
}

static void await(void *declared)
{
    struct handle *handle = declared;
    MPI_Status statuses[PARTS_MAX];

    if (handle->is_multiple)
        MPI_Waitall(handle->count, handle->requests, statuses);
    else
        MPI_Wait(handle->requests, statuses);
}

static void sum_double(double *value)
{
    double term = *value;

    MPI_Allreduce(&term, value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

const struct calls calls = {
    .declare_topology = declare_topology,
    .allocate_memory = allocate_memory,
    .free_memory = free,
    .declare_msgmem = declare_msgmem,
    .free_msgmem = free_msgmem,
    .declare_send = declare_send,
    .declare_receive = declare_receive,
    .declare_multiple = declare_multiple,
    .declare_pair = declare_pair,
    .free_handle = free_handle,
    .start = start,
    .is_complete = is_complete,
    .wait = await,
    .sum_double = sum_double,
};
