/* What the pattern of a client is made of. Each client has a file of its own. */
#pragma once

#include "calls.h"
#include "clients.h"

#include "bench/grid.h"

/* A send or a receive. */
struct transfer {
    struct buffer buffer;
    struct endpoint peer;
    bool is_send;
    int tag; /* only for the data's pattern */
    void *msgmem, *handle;
};

/* What moves one way along one axis. */
struct shift {
    struct transfer in, out;
};

/* One measurement of one client, on this rank. */
struct run {
    const struct options *options;
    size_t lattice[AXES], volume;
    size_t site_bytes;
    size_t size; /* of the largest message, or LATTICE */

    /* For each axis that is split, first downwards and then upwards. They have no memory yet. */
    struct shift shifts[FACES_MAX];
    size_t shift_count;

    void *state;       /* the client's own */
    uint64_t step;     /* counts from 1 */
    uint64_t round;    /* the client advances it whenever it sends from a buffer again */
    uint64_t own_time; /* nanoseconds of this step that were spent outside the library */
};

struct pattern {
    size_t lattice[AXES]; /* the usual one */
    size_t site_bytes;    /* of the largest message, for each site of a face */
    enum memory memory;
    bool declares_by_direction;
    /* The first and the last are optional. */
    void (*set_up)(struct run *run);
    void (*step)(struct run *run);
    void (*tear_down)(struct run *run);
};

extern const struct pattern chroma_pattern, milc_pattern, qdpc_pattern, qdpxx_pattern, qio_pattern,
    quda_pattern;

/* Gives it this size, in one block. It must have no memory. */
void transfer_resize(struct transfer *transfer, size_t bytes);

void transfer_allocate(const struct run *run, struct transfer *transfer);
void transfer_release(const struct transfer *transfer);

/* Returns the handle. */
void *transfer_declare(struct transfer *transfer);

/* Frees the handle and the msgmem. It is not for a part of a multiple. */
void transfer_undeclare(const struct transfer *transfer);

/* The client's own work, which is the same over every library, and not counted as the library's. */
void run_pack(struct run *run, const struct transfer *send);
void run_unpack(struct run *run, const struct transfer *receive);
void run_compute(struct run *run, uint64_t multiplications);

/* A global sum of one double, which is checked. */
void run_sum(const struct run *run);
