/* A program that is linked with --wrap=dlsym gets between the library and what that loads. */
#pragma once

struct mock {
    const char *name;
    void *real; /* the function pointer that is to hold the real one */
    void (*replacement)(void);
};

#define MOCK(name, real, replacement) {#name, &(real), (void (*)(void))(replacement)},

/* The program defines them. The last has no name. */
extern const struct mock mocks[];
