/* All that the workloads know of the library under them: one of the files backend_*.c. */
#pragma once

#include "options.h"

struct buffer;

enum { NAME_BYTES = 80 };

struct ranks {
    int own, count;
};

extern struct ranks ranks;

/* "QMP", "MPI" or "memcpy". */
extern const char library_name[];

/* What qmp-perf is called when it is linked with this backend. */
extern const char library_program[];

/* The baseline is no whole library: it runs only some cases of the reference benchmark. */
extern const bool library_is_baseline;

/* Before the start: has the library use the device and the transport that the options name. */
void library_configure(const struct options *options);
void library_start(int *argc, char ***argv, enum thread_level level);
void library_stop(void);

/* Prints the cause, and ends the whole job with status 1. */
_Noreturn void library_abort(const char *cause);
PRINTF_LIKE(1, 2) _Noreturn void bench_fatal(const char *format, ...);

const char *library_version(void);
const char *library_transport(int rank);
int library_local_rank(void);

/* Writes the members "devices" and "settings" of the JSON object that is open. */
void library_describe(void);

/* From the library's own allocator. `*allocation` is what frees it. */
char *library_allocate(size_t bytes, void **allocation);
void library_free(void *allocation);

/* ---- Messages ---- */

/*
 * A collective. Tells the library that this rank's neighbours in a periodic grid, on the axes from
 * `first_axis` on, are those with which it exchanges most. The first axis runs fastest.
 */
void library_name_neighbours(const int extents[], int axes, int first_axis);

/* Messages between two ranks that run together are started in order of tag, on both sides. */
struct message {
    const struct buffer *buffer;
    int peer, tag;
    bool is_send;
};

enum { MESSAGES_MAX = 1024 };

/* Runs exchanges: sets of up to MESSAGES_MAX messages that start and end together. */
struct backend {
    void *(*declare)(const struct message messages[], size_t count);
    /* Optional. Both ranks of a pair call it once their exchanges are declared. */
    void (*connect_peer)(int peer);
    void (*start)(void *exchange);
    void (*wait)(void *exchange);
    void (*free)(void *exchange);
};

extern const struct backend library;

/* ---- Collectives, among all ranks ---- */

/* The harness itself needs these, so every backend has them. */
void library_barrier(void);
void library_sum(double values[], size_t count);
double library_max(double value);
double library_min(double value);
void library_allgather(void *all, const void *own, size_t bytes);

/* These are only measured. The baseline has none of them. */
struct other_collectives {
    void (*broadcast)(void *data, size_t bytes);
    void (*sum_floats)(float values[], size_t count);
    void (*sum_extended)(long double values[], size_t count);
    void (*sum_int)(int *value);
    void (*exclusive_or)(unsigned long *value);
    void (*alltoall)(char *receive, char *send, size_t bytes);
    /* A sum too, but by a function of the program. */
    void (*sum_by_function)(double values[], size_t count);
    /* Splits off the even ranks, frees the result, and returns this rank's number in it. */
    int (*split)(void);
    void *(*declare_sum)(double values[], size_t count);
    void (*run_sum)(void *sum);
    void (*free_sum)(void *sum);
};

extern const struct other_collectives library_collectives;
