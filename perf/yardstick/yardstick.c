/* One set of two-rank workloads, timed the same way over QMP, over MPI, and over bare shared
 * memory (the floor). Every message is written before it is sent and checked after it arrives,
 * one word per cache line, so no implementation can hide a cache miss from the clock.
 *
 * usage: yardstick SECONDS_PER_CASE [CASE...]      prints "case microseconds" lines */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef THREADS
#define THREADS 0 /* 1: ask the library for its highest thread level, and still use one thread */
#endif

enum { FACES = 8, LINE = 64, SAMPLES = 9 };

typedef enum { PINGPONG, HALO, CHURN, SUM, BARRIER, BROADCAST } pattern;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order in which the table reads
typedef struct {
    const char *name;
    pattern pattern;
    size_t bytes;   /* payload of one message */
    size_t block;   /* 0: contiguous; else blocks of this size, one block apart */
    int own_memory; /* 1: aligned_alloc; 0: the library's allocator */
} workload;

static const workload workloads[] = {
    {"pingpong-8", PINGPONG, 8, 0, 0},
    {"halo-256", HALO, 256, 0, 0},
    {"halo-4k", HALO, 4096, 0, 0},
    {"halo-48k", HALO, 49152, 0, 0},
    {"halo-768k", HALO, 786432, 0, 0},
    {"halo-4k-malloc", HALO, 4096, 0, 1},
    {"halo-48k-malloc", HALO, 49152, 0, 1},
    {"halo-768k-malloc", HALO, 786432, 0, 1},
    {"halo-1536k-malloc", HALO, 1572864, 0, 1},
    {"strided-48k", HALO, 49152, 192, 0},
    {"churn-4k", CHURN, 4096, 0, 0},
    {"churn-48k", CHURN, 49152, 0, 0},
    {"sum-1", SUM, 8, 0, 1},
    {"sum-1024", SUM, 8192, 0, 1},
    {"barrier", BARRIER, 0, 0, 1},
    {"broadcast-64k", BROADCAST, 65536, 0, 1},
};

/* A set of messages to and from the other rank, started and awaited together. */
typedef struct {
    int receives, sends;
    char **in, **out;
    size_t bytes, block;
} exchange;

static int rank;

#if defined(OVER_MPI)
#include "over_mpi.h"
#elif defined(OVER_FLOOR)
#include "over_floor.h"
#else
#include "over_qmp.h"
#endif

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static void expect(int holds, const workload *w)
{
    if (!holds) {
        fprintf(stderr, "yardstick: wrong data in %s on rank %d\n", w->name, rank);
        _Exit(1);
    }
}

// NOLINTBEGIN(clang-analyzer-core.Null*,clang-analyzer-core.NonNull*): a pattern never changes
static void stamp(char *buffer, const workload *w, uint64_t value)
{
    size_t block = w->block ? w->block : w->bytes;
    for (size_t b = 0; b < w->bytes; b += block)
        for (size_t i = 0; i < block; i += LINE)
            memcpy(buffer + 2 * b + i, &value, sizeof value);
}

static void check(const char *buffer, const workload *w, uint64_t value)
{
    size_t block = w->block ? w->block : w->bytes;
    uint64_t wrong = 0, seen;
    for (size_t b = 0; b < w->bytes; b += block)
        for (size_t i = 0; i < block; i += LINE) {
            memcpy(&seen, buffer + 2 * b + i, sizeof seen);
            wrong |= seen ^ value;
        }
    expect(!wrong, w);
}

typedef struct {
    char *in[FACES], *out[FACES];
    memory memory[2 * FACES];
    channel first, second;
    uint64_t step;
} state;

static void acquire_buffers(state *s, const workload *w)
{
    size_t span = ((w->block ? 2 : 1) * w->bytes + LINE) / LINE * LINE;
    for (int i = 0; i < 2 * FACES; i++) {
        char *p = w->own_memory ? aligned_alloc(LINE, span) : memory_get(&s->memory[i], span);
        *(i < FACES ? &s->in[i] : &s->out[i - FACES]) = p;
    }
}

static void release_buffers(state *s, const workload *w)
{
    for (int i = 0; i < 2 * FACES; i++)
        if (w->own_memory)
            free(i < FACES ? s->in[i] : s->out[i - FACES]);
        else
            memory_put(&s->memory[i]);
}

static void open_channel(channel *c, state *s, const workload *w, int receives, int sends)
{
    channel_open(c, &(exchange){receives, sends, s->in, s->out, w->bytes, w->block});
}

static void halo(state *s, const workload *w)
{
    for (int f = 0; f < FACES; f++)
        stamp(s->out[f], w, (s->step * FACES + (uint64_t)f) * 2 + (uint64_t)rank);
    channel_run(&s->first);
    for (int f = 0; f < FACES; f++)
        check(s->in[f], w, (s->step * FACES + (uint64_t)f) * 2 + !rank);
}

static void step(state *s, const workload *w)
{
    s->step++;
    switch (w->pattern) {
    case PINGPONG:
        for (int turn = 0; turn < 2; turn++)
            if (turn == rank) {
                stamp(s->out[0], w, s->step);
                channel_run(&s->first);
            } else {
                channel_run(&s->second);
                check(s->in[0], w, s->step);
            }
        break;
    case HALO:
        halo(s, w);
        break;
    case CHURN: /* allocate, declare, exchange once, free: what a lattice shift does */
        acquire_buffers(s, w);
        open_channel(&s->first, s, w, FACES, FACES);
        halo(s, w);
        channel_close(&s->first);
        release_buffers(s, w);
        break;
    case SUM: {
        double *values = (double *)s->in[0];
        int count = (int)(w->bytes / sizeof *values);
        for (int i = 0; i < count; i++)
            values[i] = (double)s->step + rank;
        sum(values, count);
        expect(values[0] == 2.0 * (double)s->step + 1 && values[count - 1] == values[0], w);
        break;
    }
    case BARRIER:
        barrier();
        break;
    case BROADCAST:
        if (rank == 0)
            stamp(s->in[0], w, s->step);
        broadcast(s->in[0], w->bytes);
        check(s->in[0], w, s->step);
        barrier();
        break;
    }
}

// NOLINTEND(clang-analyzer-core.Null*,clang-analyzer-core.NonNull*)

/* Rank 0's seconds for `steps` steps, known to both ranks. */
static double timed(state *s, const workload *w, long steps)
{
    barrier();
    double start = now();
    for (long i = 0; i < steps; i++)
        step(s, w);
    double seconds = rank ? 0 : now() - start;
    sum(&seconds, 1);
    return seconds;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void measure(const workload *w, double budget)
{
    state s = {0};
    int paired = w->pattern == PINGPONG;
    if (w->pattern != CHURN)
        acquire_buffers(&s, w);
    if (paired) {
        open_channel(&s.first, &s, w, 0, 1);
        open_channel(&s.second, &s, w, 1, 0);
    } else if (w->pattern == HALO) {
        open_channel(&s.first, &s, w, FACES, FACES);
    }

    long steps = 1;
    timed(&s, w, 3);
    while (timed(&s, w, steps) < budget / SAMPLES / 2)
        steps *= 2;
    double sample[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        sample[i] = timed(&s, w, steps) / (double)steps / (paired ? 2 : 1);
    qsort(sample, SAMPLES, sizeof *sample, ascending);
    if (rank == 0)
        printf("%s %.4f\n", w->name, 1e6 * sample[SAMPLES / 2]);
    fflush(stdout);

    if (paired)
        channel_close(&s.second);
    if (paired || w->pattern == HALO)
        channel_close(&s.first);
    if (w->pattern != CHURN)
        release_buffers(&s, w);
}

int main(int argc, char **argv)
{
    job_begin(&argc, &argv);
    double budget = argc > 1 ? strtod(argv[1], NULL) : 0.2;
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
        int wanted = argc <= 2;
        for (int a = 2; a < argc; a++)
            wanted |= !strcmp(argv[a], workloads[i].name);
        if (wanted && supports(&workloads[i]))
            measure(&workloads[i], budget);
    }
    job_end();
    return 0;
}
