/* This rank's last messages and waits, written in the Trace Event format that Perfetto opens. */
#pragma once

#include "base/errmsg.h"

enum span_kind { SPAN_CALL, SPAN_SEND, SPAN_RECEIVE };

struct trace_span {
    uint64_t start, end;
    const char *label; /* a call's name or a message's path; it lasts, and needs no escaping */
    uint64_t bytes;
    int who; /* a call's thread, or a message's peer */
    enum span_kind kind;
};

/* Finds out now whether the file can be written, but leaves what is in it until the end. */
bool timeline_open(struct errmsg *err);

/* These two do nothing unless it is open. */
void timeline_add(const struct trace_span *span);
void timeline_close(void);

int timeline_thread(void);
