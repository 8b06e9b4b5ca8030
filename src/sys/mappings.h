/* This process's address space, as /proc shows it. */
#pragma once

#include "base/compiler.h"

#include <stdio.h>

struct mapping {
    uintptr_t start, end;
    bool is_private_anonymous; /* and writable: what malloc gives */
    const char *name;          /* valid until the next one is read */
};

struct mappings {
    FILE *file;
    char line[256];
};

/* False with errno set. */
bool mappings_open(struct mappings *mappings);

/* In the order of their addresses; false at the end. */
bool mappings_next(struct mappings *mappings, struct mapping *mapping);

void mappings_close(struct mappings *mappings);
