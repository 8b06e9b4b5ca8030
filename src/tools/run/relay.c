#include "relay.h"

#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
#define LINE_BYTES_MAX (256 * MIB)
#define LINE_PATIENCE (500 * MILLISECOND)

/* A rank's last words fit in its pipe. Past that, a process that it left behind is writing. */
enum { FINAL_READS_MAX = 64 };

static void close_source(struct relay *relay)
{
    if (relay->source >= 0)
        close(relay->source);
    relay->source = -1;
}

/* If our own reader has gone, the rank finds out in the usual way: by a broken pipe. */
static void let_out(struct relay *relay, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        /* A pipe that has any room takes this much without blocking. */
        relay->await_room(relay->owner, relay->target);
        ssize_t written =
            write(relay->target, relay->held + done, min_size(bytes - done, PIPE_BUF));

        if (written >= 0) {
            done += (size_t)written;
        } else if (errno != EINTR && errno != EAGAIN) {
            close_source(relay);
            break;
        }
    }
    relay->held_bytes -= bytes;
    if (relay->held_bytes)
        memmove(relay->held, relay->held + bytes, relay->held_bytes);
}

static void make_room(struct relay *relay)
{
    if (relay->capacity - relay->held_bytes >= READ_BYTES)
        return;
    size_t capacity = 2 * max_size(relay->capacity, READ_BYTES);
    char *larger = capacity <= LINE_BYTES_MAX ? realloc(relay->held, capacity) : NULL;

    if (!larger) {
        let_out(relay, relay->held_bytes);
        return;
    }
    relay->held = larger;
    relay->capacity = capacity;
}

bool relay_pump(struct relay *relay)
{
    make_room(relay);
    if (relay->source < 0 || !relay->held)
        return false;
    char *fresh = relay->held + relay->held_bytes;
    ssize_t got = read(relay->source, fresh, READ_BYTES);

    if (got <= 0) {
        if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
            let_out(relay, relay->held_bytes);
            close_source(relay);
        }
        return false;
    }
    const char *last_newline = memrchr(fresh, '\n', (size_t)got);

    relay->held_bytes += (size_t)got;
    if (last_newline)
        let_out(relay, (size_t)(last_newline + 1 - relay->held));
    relay->last_input = clock_now();
    return true;
}

void relay_expire(struct relay *relay, uint64_t now)
{
    /* Look once more: it may be we who were held up, by a slow reader. */
    if (relay->held_bytes && now > relay->last_input + LINE_PATIENCE && !relay_pump(relay))
        let_out(relay, relay->held_bytes);
}

void relay_finish(struct relay *relay)
{
    for (int reads = 0; relay->source >= 0 && reads < FINAL_READS_MAX && relay_pump(relay);)
        reads++;
    let_out(relay, relay->held_bytes);
    close_source(relay);
    free(relay->held);
}
