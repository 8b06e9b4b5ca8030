/* A program that is linked with --wrap=dlsym gets between the library and what that loads. */
#pragma once

#include "sys/library.h"

struct mock {
    const char *name;
    void *real; /* the function pointer that is to hold the real one */
    void (*replacement)(void);
};

#define MOCK(name, real, replacement) {#name, &(real), (void (*)(void))(replacement)},

/* For X-macro lists: declares the strict layer's replacement for the function `name`. */
#define STRICT_REPLACEMENT(name) __typeof__(name) strict_##name;

/* The program defines them. The last has no name. */
extern const struct mock mocks[];
