#include "iofwd.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
#define PIPE_BYTES_MAX (4 * MIB)
#define LINE_BYTES_MAX (256 * MIB)

static void sink_write(struct sink *sink, const char *text, size_t bytes)
{
    for (size_t done = 0; done < bytes && !sink->error;) {
        /* A pipe that has any room takes this much without blocking. */
        sink->await_room(sink->context, sink->descriptor);
        ssize_t written = write(sink->descriptor, text + done, min_size(bytes - done, PIPE_BUF));

        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR && errno != EAGAIN)
            sink->error = errno;
    }
}

void sink_end_line(struct sink *sink)
{
    if (sink->owner)
        sink_write(sink, "\n", 1);
    sink->owner = NULL;
}

static void let_out(struct relay *relay, size_t bytes)
{
    struct sink *sink = relay->sink;

    if (!bytes)
        return;
    if (sink->owner != relay)
        sink_end_line(sink);
    sink_write(sink, relay->held, bytes);
    sink->owner = relay->held[bytes - 1] == '\n' ? NULL : relay;
    relay->held_bytes -= bytes;
    memmove(relay->held, relay->held + bytes, relay->held_bytes);
}

void relay_let_out(struct relay *relay)
{
    let_out(relay, relay->held_bytes);
}

static void close_source(struct relay *relay)
{
    relay_let_out(relay);
    if (relay->source >= 0)
        close(relay->source);
    relay->source = -1;
}

static void make_room(struct relay *relay)
{
    if (relay->capacity - relay->held_bytes >= READ_BYTES)
        return;
    size_t capacity = 2 * max_size(relay->capacity, READ_BYTES);
    char *larger = capacity <= LINE_BYTES_MAX ? realloc(relay->held, capacity) : NULL;

    if (!larger) {
        relay_let_out(relay);
        return;
    }
    relay->held = larger;
    relay->capacity = capacity;
}

static size_t pump(struct relay *relay)
{
    if (relay->source < 0)
        return 0;
    make_room(relay);
    if (!relay->capacity) {
        relay->sink->error = ENOMEM;
        close_source(relay);
        return 0;
    }
    char *fresh = relay->held + relay->held_bytes;
    ssize_t got = read(relay->source, fresh, READ_BYTES);

    if (got <= 0) {
        if (got == 0 || (errno != EAGAIN && errno != EINTR))
            close_source(relay);
        return 0;
    }
    const char *last_newline = memrchr(fresh, '\n', (size_t)got);

    relay->held_bytes += (size_t)got;
    if (last_newline)
        let_out(relay, (size_t)(last_newline + 1 - relay->held));
    return (size_t)got;
}

bool relay_pump(struct relay *relay)
{
    return pump(relay) > 0;
}

/* A process that a rank has left behind may write for ever, so this stops past any pipe's size. */
void relay_finish(struct relay *relay)
{
    for (size_t total = 0, got = 1; got && total < PIPE_BYTES_MAX; total += got)
        got = pump(relay);
    close_source(relay);
    free(relay->held);
}
