/* Forwards the ranks' output in whole lines, so that the lines of different ranks never mix. */
#pragma once

#include "base/compiler.h"

#include <sys/stat.h>

/* One of our own streams. */
struct sink {
    int descriptor;
    int error;                 /* of the first write that has failed; all after it is dropped */
    const struct iofwd *owner; /* of the line that has been flushed unfinished, or NULL */
    /* Returns when the descriptor has room, and looks after the job meanwhile. */
    void (*await_room)(void *context, int descriptor);
    void *context;
};

/* One stream of one rank. */
struct iofwd {
    int source; /* a pipe or pseudo-terminal that does not block, or -1 */
    struct sink *sink;
    struct stat far_end; /* of the source */
    char *held;          /* the start of a line whose end has not come yet */
    size_t held_bytes, capacity;
};

/* Reads once. False if there was nothing to read. */
bool iofwd_pump(struct iofwd *iofwd);

/* Flushes the unfinished line. If another rank's comes before its end, it is ended there. */
void iofwd_flush(struct iofwd *iofwd);

/* Passes on what is there, and closes the source. */
void iofwd_finish(struct iofwd *iofwd);

void sink_end_line(struct sink *sink);
