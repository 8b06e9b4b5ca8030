/* For cases that run on every rank of a job, and use nothing but the public API. */
#pragma once

#include "check.h"

#include <qmp.h>
#include <qmp_ext.h>

extern int rank, ranks;
extern int next_rank, previous_rank; /* around a ring */

#define CHECK_OK(call) CHECK_EQUAL(call, QMP_SUCCESS)

/* Init for a program without job_main.c. */
void job_join(void);
void job_join_with(int *argc, char ***argv);

/* Before init, and unless the environment says otherwise: a hang is reported, and ends the job. */
void job_end_on_stall(const char *seconds);

/* An error function that says so on the standard output. */
QMP_status_t report_error(int code);

/* The job's 4-D topology: the first call declares it. Some of its axes have extent 1 or 2. */
const int *job_grid(void);

/* Tells the data of any two messages of a test apart. */
uint64_t seed_of(int sender, uint64_t message);

uint64_t counter(const char *name);

/* For all ranks. Rank 0 prints the name and the highest of their values. */
void print_highest(const char *name, uint64_t own);

bool transport_is(const char *name);

/* Until `errors_end`, a usage error returns to the test and its message is kept. */
void errors_begin(void);

/* Checks that exactly one error was reported since the last look, with this status and text. */
void check_error(const char *file, int line, QMP_status_t status, const char *part);
#define CHECK_ERROR(status, part) check_error(__FILE__, __LINE__, status, part)

/* For a call that returns its status, and for one that returns something else. */
#define CHECK_REFUSED(call, status, part) (CHECK_EQUAL(call, status), CHECK_ERROR(status, part))
#define CHECK_GIVES(call, result, status, part) \
    (CHECK((call) == (result)), CHECK_ERROR(status, part))

void errors_end(void);
