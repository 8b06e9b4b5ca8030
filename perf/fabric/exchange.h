/* Between the workloads and the library that they run over. A program links one over_*.c. */
#pragma once

#include "base/compiler.h"

/* Messages are numbered from 0: the receives, and then the sends. */
enum { FACES = 8, MESSAGES = 2 * FACES };

enum pattern { PINGPONG, HALO, OVERLAP, JITTER, SUM };

enum {
    MALLOC = 1,  /* memory from the C library */
    CHURN = 2,   /* allocate, declare, exchange once, free */
    SINGLES = 4, /* a handle for each message */
    APART = 8,   /* one multiple of receives, and one of sends */
};

struct workload {
    const char *name;
    enum pattern pattern;
    unsigned options;
    size_t bytes;
    size_t block; /* 0 if contiguous, else blocks that are one block apart */
};

extern int rank, ranks;
extern char *buffers[MESSAGES];

/* The faces go to the next 8 ranks, so 9 ranks give 8 neighbours. */
static inline int peer_of(int i)
{
    int distance = 1 + i % FACES % (ranks - 1);

    return (rank + (i < FACES ? ranks - distance : distance)) % ranks;
}

/* ---- What each library provides ---- */

/* If not, MALLOC is ignored. */
extern const bool takes_any_memory;

/* Sets `rank` and `ranks`. */
void job_begin(int *argc, char ***argv);
void job_end(void);

char *memory_get(int i, size_t bytes);
void memory_put(int i);

void declare(const struct workload *w);
void undeclare(const struct workload *w);

void start_one(int i);
void wait_one(int i);
void start_all(void);
void wait_all(void);

void sum(double *restrict values, int n);
