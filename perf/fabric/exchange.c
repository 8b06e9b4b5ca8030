/*
 * usage: exchange GIGABITS STEPS [CASE...]
 *
 * Times halo exchanges and sums on any number of ranks, and prints a line with the microseconds of
 * each case. The first and last word of each face are written and checked in every step.
 */
#include "exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SAMPLES = 7 };

static const struct workload workloads[] = {
    {"pingpong-8", PINGPONG, 0, 8},
    {"halo-192", HALO, 0, 192},
    {"halo-1536", HALO, 0, 1536},
    {"halo-6k", HALO, 0, 6144},
    {"halo-24k", HALO, 0, 24576},
    {"halo-96k", HALO, 0, 98304},
    {"halo-768k", HALO, 0, 786432},
    {"singles-1536", HALO, SINGLES, 1536}, /* as QUDA has them */
    {"singles-24k", HALO, SINGLES, 24576},
    {"strided-96k", HALO, 0, 98304, 6144},
    {"churn-24k", HALO, CHURN, 24576},
    {"churn-24k-malloc", HALO, CHURN | MALLOC, 24576},
    {"overlap-24k", OVERLAP, 0, 24576},
    {"overlap-96k", OVERLAP, 0, 98304},
    {"overlap-768k", OVERLAP, 0, 786432},
    {"dslash-96k", OVERLAP, MALLOC | APART, 98304},  /* as in Chroma */
    {"gather-24k", OVERLAP, CHURN | SINGLES, 24576}, /* as in MILC */
    {"jitter-96k", JITTER, 0, 98304},
    {"sum-1", SUM, MALLOC, 8},
    {"sum-1024", SUM, MALLOC, 8192},
};

int rank, ranks;
char *buffers[MESSAGES];

static double gigabits;

static double microseconds(void)
{
    struct timespec t;

    clock_gettime(CLOCK_MONOTONIC, &t);
    return 1e6 * (double)t.tv_sec + 1e-3 * (double)t.tv_nsec;
}

static void compute(double duration)
{
    for (double end = microseconds() + duration; microseconds() < end;)
        for (volatile int i = 0; i < 40; i++)
            ;
}

/* About what the hardware takes for `count` messages at once. */
static double wire_time(size_t bytes, int count)
{
    return 0.82 + (bytes > 220 ? 0.55 : 0) + 0.14e-3 * (double)(bytes < 4096 ? bytes : 4096) +
           count * (double)(bytes + 32) * 8e-3 / gigabits;
}

static void expect(bool holds, const struct workload *w)
{
    if (!holds) {
        fprintf(stderr, "exchange: wrong data in %s on rank %d\n", w->name, rank);
        abort();
    }
}

static uint64_t *last_word(int i, const struct workload *w)
{
    return (uint64_t *)(buffers[i] + (w->block ? 2 * w->bytes - w->block : w->bytes)) - 1;
}

static uint64_t value_of(int sender, int face, uint64_t step)
{
    return (step * FACES + (uint64_t)face) * 1024 + (uint64_t)sender;
}

static void stamp(int face, const struct workload *w, uint64_t step)
{
    *(uint64_t *)buffers[FACES + face] = *last_word(FACES + face, w) = value_of(rank, face, step);
}

static void check(int face, const struct workload *w, uint64_t step)
{
    uint64_t value = value_of(peer_of(face), face, step);

    expect(*(uint64_t *)buffers[face] == value && *last_word(face, w) == value, w);
}

static bool is_from_malloc(const struct workload *w)
{
    return takes_any_memory && w->options & MALLOC;
}

static void set_up(const struct workload *w)
{
    size_t span = align_up((w->block ? 2 : 1) * w->bytes, CACHE_LINE);

    for (int i = 0; i < MESSAGES; i++)
        buffers[i] = is_from_malloc(w) ? aligned_alloc(CACHE_LINE, span) : memory_get(i, span);
    if (w->pattern != SUM)
        declare(w);
}

static void tear_down(const struct workload *w)
{
    if (w->pattern != SUM)
        undeclare(w);
    for (int i = 0; i < MESSAGES; i++) {
        if (is_from_malloc(w))
            free(buffers[i]);
        else
            memory_put(i);
    }
}

/* OVERLAP computes, between start and wait, for as long as the wire takes. JITTER does so too,
 * after up to half as long of uneven work. */
static void halo(const struct workload *w, uint64_t step)
{
    double work = wire_time(w->bytes, FACES);

    if (w->pattern == JITTER)
        compute(work / 2 * (double)((step * 1024 + (uint64_t)rank) * 0x9e3779b97f4a7c15 >> 56) /
                256);
    for (int face = 0; face < FACES; face++)
        stamp(face, w, step);
    if (w->options & SINGLES)
        for (int i = 0; i < MESSAGES; i++)
            start_one(i);
    else
        start_all();
    if (w->pattern != HALO)
        compute(work);
    if (w->options & SINGLES)
        for (int i = 0; i < MESSAGES; i++)
            wait_one(i);
    else
        wait_all();
    for (int face = 0; face < FACES; face++)
        check(face, w, step);
}

/* A token goes round the ranks. */
static void pingpong(const struct workload *w, uint64_t step)
{
    for (int turn = 0; turn < 2; turn++)
        if (turn == (rank != 0)) {
            stamp(0, w, step);
            start_one(FACES);
            wait_one(FACES);
        } else {
            start_one(0);
            wait_one(0);
            check(0, w, step);
        }
}

static void step(const struct workload *w)
{
    static uint64_t count;

    count++;
    if (w->options & CHURN)
        set_up(w);
    if (w->pattern == SUM) {
        double *values = (double *)buffers[0];
        size_t n = w->bytes / sizeof *values;

        values[0] = values[n - 1] = (double)count;
        sum(values, (int)n);
        expect(values[0] == (double)count * ranks && values[n - 1] == values[0], w);
    } else {
        (w->pattern == PINGPONG ? pingpong : halo)(w, count);
    }
    if (w->options & CHURN)
        tear_down(w);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const struct workload *w, int steps)
{
    double samples[SAMPLES];

    if (!(w->options & CHURN))
        set_up(w);
    if (w->pattern == SUM)
        memset(buffers[0], 0, w->bytes);
    for (int i = 0; i < 2 * steps + 16; i++)
        step(w);
    for (int s = 0; s < SAMPLES; s++) {
        double start = microseconds();

        for (int i = 0; i < steps; i++)
            step(w);
        samples[s] =
            (microseconds() - start) / steps / (w->pattern == PINGPONG ? ranks : 1) / ranks;
    }
    sum(samples, SAMPLES);
    qsort(samples, SAMPLES, sizeof *samples, ascending);
    if (rank == 0)
        printf("%s %.3f\n", w->name, samples[SAMPLES / 2]);
    fflush(stdout);
    if (!(w->options & CHURN))
        tear_down(w);
}

static bool is_wanted(const struct workload *w, int count, char *const names[])
{
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], w->name) == 0)
            return true;
    return count == 0;
}

static int steps_for(const struct workload *w, int steps)
{
    if (w->bytes > 500000)
        return 1 + steps / 16;
    return w->bytes > 50000 ? 1 + steps / 4 : steps;
}

int main(int argc, char **argv)
{
    job_begin(&argc, &argv);
    gigabits = argc < 3 ? 0 : strtod(argv[1], NULL);
    int steps = argc < 3 ? 0 : (int)strtol(argv[2], NULL, 10);

    if (ranks < 2 || !(gigabits > 0) || steps < 1) {
        fprintf(stderr, "usage, on two or more ranks: exchange GIGABITS STEPS [CASE...]\n");
        return 2;
    }
    for (const struct workload *w = workloads; w < workloads + COUNT_OF(workloads); w++)
        if (is_wanted(w, argc - 3, argv + 3))
            measure(w, steps_for(w, steps));
    job_end();
    return 0;
}
