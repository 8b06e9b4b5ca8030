/*
 * QMP_STATISTICS and QMP_TIMELINE. While either is on, no message takes the express way, so the
 * general one has the only hooks.
 */
#pragma once

#include "base/errmsg.h"

enum way {
    WAY_EAGER,
    WAY_FETCHED,  /* the receiver has copied or read it from the sender's buffer */
    WAY_PUSHED,   /* the sender has copied or written it to the receiver's */
    WAY_CHUNKED,  /* through packets */
    WAY_ABSORBED, /* fetched before its receive had started; only the receiver knows */
    WAYS
};

/* One peer's, by whether they were sent. */
struct account {
    struct entry {
        uint64_t messages, bytes, waited;
    } entries[2][WAYS];
};

extern bool ledger_is_on;

struct message;

bool ledger_open(struct errmsg *err);

/* Prints and writes what was asked for. */
void ledger_close(void);

void ledger_note_start(struct message *message);
void ledger_note_finish(const struct message *message, enum way way);

/* Around a call that waits. Its time goes to the messages that finish in it, in their turn. */
void ledger_begin_wait(const char *call);
void ledger_end_wait(void);
