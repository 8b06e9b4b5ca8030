/* A program that is linked with --wrap=dlsym gets between the library and what that loads. */
#pragma once

struct stand_in {
    const char *name;
    void *real; /* the function pointer that is to hold the real one */
    void (*replacement)(void);
};

#define STAND_IN(name, real, replacement) {#name, &(real), (void (*)(void))(replacement)},

/* The program defines them. The last has no name. */
extern const struct stand_in stand_ins[];
