/* What a program starts and waits for: a flat list of messages, however it was nested. */
#pragma once

#include "core/progress.h"
#include "core/protocol.h"

enum handle_state {
    HANDLE_IDLE,
    HANDLE_ACTIVE,   /* started, and not yet ended by a wait */
    HANDLE_CONSUMED, /* by a multiple; kept only so that a later use gets a clear error */
    HANDLE_ORPHANED, /* freed while active; it goes when its messages have finished */
};

struct handle {
    struct completion completion;
    struct message *first, *last;
    uint8_t state;    /* enum handle_state */
    bool polls_first; /* whether an announcement that is already here would save a trip */
    int status;       /* of its last operation, a QMP_status_t */
    struct handle *consumed, *last_consumed; /* a chain through `consumed` */
    struct handle *next_orphan;
};

extern struct slab handles;

/* These two return NULL when out of memory, with nothing changed. */
struct handle *handle_create(const struct message_request *request, const struct layout *layout);
struct handle *handle_create_empty(void);

/* Moves the messages of `part` to the end of `multiple`. Both are idle. */
void handle_consume(struct handle *multiple, struct handle *part);

/* An active handle runs on until its messages have finished. */
void handle_free(struct handle *handle);

void handles_reap_orphans(void);

/* Ends all handles, in whatever state. The links must be closed. */
void handles_close(void);

static inline void handle_start(struct handle *handle)
{
    if (handle->polls_first)
        progress();
    handle->state = HANDLE_ACTIVE;
    for (struct message *message = handle->first; message; message = message->next_part) {
        handle->completion.pending++;
        message_start(message);
    }
    peers_flush();
}
