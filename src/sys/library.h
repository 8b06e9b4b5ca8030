/*
 * Optional dependencies are opened at run time, so that one binary starts on every machine and
 * clients link with -lqmp alone. Each fills a table of function pointers.
 */
#pragma once

#include "base/errmsg.h"

struct library_symbol {
    const char *name;
    size_t offset; /* of its pointer in the table */
    bool optional; /* left NULL if the library is too old to have it */
};

/* For X-macro lists: the member of a table that points to the function `name`. */
#define LIBRARY_POINTER(name) __typeof__(name) *(name);

/*
 * In a static program, dlopen succeeds, but gives the library a second C library that was never
 * initialised. Its first thread or thread-local variable then crashes, so nothing may be loaded.
 */
bool program_is_static(void);

/* The library stays loaded: providers and plug-ins rarely survive dlclose. */
bool library_load(const char *soname, const struct library_symbol *symbols, size_t count,
                  void *table, struct errmsg *err);

/* After library_load has failed, adds what the user can do about it. */
void library_append_remedy(struct errmsg *err, const char *how_to_get_it);

/* Whether `soname` is loaded. False if nothing was loaded since `*seen`, which starts as 0. */
bool library_has_appeared(const char *soname, uint64_t *seen);
