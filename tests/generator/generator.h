/*
 * Random legal programs. A seed and the number of ranks fix the program; every rank works out its
 * own part, and what it must receive, from a plain model and without the library's help.
 */
#pragma once

#include "buffer.h"

enum { GROUP_RANKS_MAX = 64, GROUPS_MAX = 4, GROUP_AXES_MAX = 4 };

/* A communicator, and its model. */
struct group {
    QMP_comm_t comm;
    int size, own;
    int members[GROUP_RANKS_MAX]; /* their ranks in the job */
    int axes, extents[GROUP_AXES_MAX];
    uint64_t rng; /* all members draw the same from it */
};

struct program {
    uint64_t common, own; /* the random state of all ranks, and of this one */
    size_t group_count;
    struct group groups[GROUPS_MAX];
};

extern size_t longest_message;

/* A number that any rank can work out. */
static inline uint64_t mix(uint64_t seed, int64_t with)
{
    seed ^= (uint64_t)with * UINT64_C(0xd6e8feb86659fd93);
    return random_next(&seed);
}

/* ---- groups.c ---- */

void groups_create(struct program *program);
void group_free(struct group *group);
int group_neighbour(const struct group *group, int member, int axis, int direction);

/* ---- collectives.c ---- */

void run_collective(struct group *group);

/* Small whole numbers, so that any order of adding gives the same. */
void terms_fill(double values[], size_t count, uint64_t seed);
void sums_check(const struct group *group, const double values[], size_t count, uint64_t seed);

/* ---- episode.c ---- */

size_t random_length(uint64_t *rng, size_t longest);

/* Declares messages and sums, runs them among collectives with changing partners, and frees them.
 */
void run_episode(struct program *program, bool is_last);

/* After finalize: the messages whose handles were freed while they were active. */
void check_freed_while_active(void);
