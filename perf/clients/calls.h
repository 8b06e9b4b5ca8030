/*
 * The calls of QMP that the clients make, one for one. calls_qmp.c passes them on, and calls_mpi.c
 * does for each what QMP 2.5.3 does over MPI.
 */
#pragma once

#include "bench/buffer.h"

/* The other end of a message. It is declared by its rank, unless it has a direction. */
struct endpoint {
    int rank;
    int axis, direction;
};

struct calls {
    /* A collective, before any message with a direction. The first axis runs fastest. */
    void (*declare_topology)(const int extents[AXES]);

    /* Returns NULL if there is no memory. `*allocation` is what frees it. */
    char *(*allocate_memory)(size_t bytes, void **allocation);
    void (*free_memory)(void *allocation);

    /* A strided buffer becomes an array of two, as for the even and the odd sites. */
    void *(*declare_msgmem)(const struct buffer *buffer);
    void (*free_msgmem)(void *msgmem);

    void *(*declare_send)(void *msgmem, struct endpoint to);
    void *(*declare_receive)(void *msgmem, struct endpoint from);
    /* These two consume their parts. */
    void *(*declare_multiple)(void *parts[], size_t count);
    void *(*declare_pair)(void *receive, void *send);
    void (*free_handle)(void *handle);

    void (*start)(void *handle);
    bool (*is_complete)(void *handle);
    void (*wait)(void *handle);

    void (*sum_double)(double *value);
};

extern const struct calls calls;

/* The most that a multiple has. */
enum { PARTS_MAX = AXES };

/* How many of a strided buffer's blocks are in the first of its two halves. */
static inline size_t blocks_in_first_half(const struct buffer *buffer)
{
    return buffer->blocks / 2;
}
