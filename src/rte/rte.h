/* All that the library needs of a launcher. */
#pragma once

#include "base/fault.h"
#include "base/parse.h"

enum { RTE_VALUE_BYTES = 480 }; /* as hexadecimal, this fits the 1024 characters that PMI allows */

/* Finds the launcher that started this process. With none, the job has one rank. */
bool rte_open(environment_lookup lookup, int *rank, int *size, struct fault *fault);

const char *rte_name(void);

/*
 * Publishes this rank's one value, and waits until every rank has published its own. Nothing can
 * be added later, since launchers show values only after such a fence.
 */
bool rte_publish(const void *value, size_t bytes, struct fault *fault);

/* May ask the launcher and wait for its answer, but never waits for `rank`. */
bool rte_lookup(int rank, void *value, size_t *bytes, struct fault *fault);

/* Returns when every rank has called it. */
bool rte_fence(struct fault *fault);

void rte_close(void);

/* In a forked child: from now on, an abort ends only this process. */
void rte_disown(void);

/* Ends every rank, and makes the launcher exit with `code`. Works before rte_open, too. */
_Noreturn void rte_abort(int code);
