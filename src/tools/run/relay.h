/* Passes one rank's output on in whole lines, so that the lines of different ranks never mix. */
#pragma once

#include "base/compiler.h"

struct relay {
    int source; /* a pipe that does not block, or -1 */
    int target;
    char *held; /* the start of a line whose end has not come yet */
    size_t held_bytes, capacity;
    uint64_t last_input;
    /* Returns when the target has room, and looks after the job meanwhile. */
    void (*await_room)(void *owner, int target);
    void *owner;
};

/* Reads once. False if there was nothing to read. */
bool relay_pump(struct relay *relay);

/* Lets out a line that has been left unfinished for a while, such as a prompt. */
void relay_expire(struct relay *relay, uint64_t now);

/* Passes on what is there, and closes the source. */
void relay_finish(struct relay *relay);
