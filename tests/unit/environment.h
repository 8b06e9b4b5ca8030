/* A made-up environment, for code that takes an environment_lookup. */
#pragma once

#include "base/compiler.h"

#include <string.h>

static const char *variables[16];

/* Names and values in turn. */
#define SET_ENVIRONMENT(...) \
    memcpy(variables, (const char * [COUNT_OF(variables)]){__VA_ARGS__}, sizeof variables)

static const char *made_up_environment(const char *name)
{
    for (const char *const *each = variables; *each; each += 2)
        if (strcmp(*each, name) == 0)
            return each[1];
    return NULL;
}
