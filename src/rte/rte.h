/* All that the library needs of a launcher. */
#pragma once

#include "rte/backend.h"

/* Before rte_open: the QMP_thread_level_t that the program asks for. */
void rte_expect_threads(int level);

/* Finds the launcher that started this process. With none, the job has one rank. */
bool rte_open(environment_lookup lookup, int *rank, int *size, struct errmsg *err);

const char *rte_name(void);

/*
 * Every rank calls it: publishes a value, and waits until all have, since launchers show values
 * only after such a fence. Calls are numbered from 0, in `round`. A rank with nothing to say gives
 * 0 bytes, and must not be looked up in that round.
 */
bool rte_publish(const void *value, size_t bytes, unsigned *round, struct errmsg *err);

/* How often rte_publish has been called. */
unsigned rte_round_count(void);

/*
 * Copies as much of a value as fits, and zeroes the rest. May ask the launcher and wait for its
 * answer, but never waits for `rank`.
 */
bool rte_lookup(unsigned round, int rank, void *value, size_t room, struct errmsg *err);

/*
 * The ranks that the launcher has put on this machine, ascending; all ranks if it does not say.
 * The caller frees them. NULL when out of memory.
 */
int *rte_nearby_ranks(size_t *count);

/* Returns when every rank has called it. */
bool rte_fence(struct errmsg *err);

/* Whether the launcher has died. */
bool rte_has_gone(void);

/* Whether the program has messages of its own on it, as on MPI, which rte_progress moves. */
bool rte_carries_messages(void);
void rte_progress(void);

/*
 * The runtime's own form of a communicator, an MPI_Comm; or NULL if it has none. A split is
 * collective, and a `parent` of NULL stands for the whole job.
 */
void *rte_group_split(void *parent, int color, int key);
void rte_group_free(void *group);

void rte_close(void);

/* In a forked child: from now on, an abort ends only this process. */
void rte_disown(void);

/* Ends every rank, and makes the launcher exit with `code`. Works before rte_open, too. */
_Noreturn void rte_abort(int code);
