#pragma once

#include <stdint.h>

/* A number that nobody can guess, for keys. A host that has none to give ends the job. */
uint64_t random_number(void);
