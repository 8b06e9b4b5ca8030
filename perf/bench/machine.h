/* Where the job runs. */
#pragma once

#include "library.h"

/* A collective, which has to come before the others here. */
void machine_gather(void);
void machine_free(void);

const char *host_of(int rank);

/* Writes the members "machine" and "hosts" of the JSON object that is open. */
void machine_describe(void);
