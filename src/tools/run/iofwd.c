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

static void flush(struct iofwd *iofwd, size_t bytes)
{
    struct sink *sink = iofwd->sink;

    if (!bytes)
        return;
    if (sink->owner != iofwd)
        sink_end_line(sink);
    sink_write(sink, iofwd->held, bytes);
    sink->owner = iofwd->held[bytes - 1] == '\n' ? NULL : iofwd;
    iofwd->held_bytes -= bytes;
    memmove(iofwd->held, iofwd->held + bytes, iofwd->held_bytes);
}

void iofwd_flush(struct iofwd *iofwd)
{
    flush(iofwd, iofwd->held_bytes);
}

static void close_source(struct iofwd *iofwd)
{
    iofwd_flush(iofwd);
    if (iofwd->source >= 0)
        close(iofwd->source);
    iofwd->source = -1;
}

static void make_room(struct iofwd *iofwd)
{
    if (iofwd->capacity - iofwd->held_bytes >= READ_BYTES)
        return;
    size_t capacity = 2 * max_size(iofwd->capacity, READ_BYTES);
    char *larger = capacity <= LINE_BYTES_MAX ? realloc(iofwd->held, capacity) : NULL;

    if (!larger) {
        iofwd_flush(iofwd);
        return;
    }
    iofwd->held = larger;
    iofwd->capacity = capacity;
}

static size_t pump(struct iofwd *iofwd)
{
    if (iofwd->source < 0)
        return 0;
    make_room(iofwd);
    if (!iofwd->capacity) {
        iofwd->sink->error = ENOMEM;
        close_source(iofwd);
        return 0;
    }
    char *fresh = iofwd->held + iofwd->held_bytes;
    ssize_t got = read(iofwd->source, fresh, READ_BYTES);

    if (got <= 0) {
        if (got == 0 || (errno != EAGAIN && errno != EINTR))
            close_source(iofwd);
        return 0;
    }
    const char *last_newline = memrchr(fresh, '\n', (size_t)got);

    iofwd->held_bytes += (size_t)got;
    if (last_newline)
        flush(iofwd, (size_t)(last_newline + 1 - iofwd->held));
    return (size_t)got;
}

bool iofwd_pump(struct iofwd *iofwd)
{
    return pump(iofwd) > 0;
}

/* A process that a rank has left behind may write for ever, so this stops past any pipe's size. */
void iofwd_finish(struct iofwd *iofwd)
{
    for (size_t total = 0, got = 1; got && total < PIPE_BYTES_MAX; total += got)
        got = pump(iofwd);
    close_source(iofwd);
    free(iofwd->held);
}
