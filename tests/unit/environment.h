/* A made-up environment, for code that takes an environment_lookup. */
#pragma once

#include <string.h>

static const char *const *variables;

/* Names and values in turn. */
#define SET_ENVIRONMENT(...) (variables = (const char *const[]){__VA_ARGS__, NULL})

static const char *made_up_environment(const char *name)
{
    for (const char *const *each = variables; *each; each += 2)
        if (strcmp(*each, name) == 0)
            return each[1];
    return NULL;
}
