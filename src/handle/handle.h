/* What a program starts and waits for: a flat list of messages, however it was nested. */
#pragma once

#include "coll/task.h"
#include "job/job.h"
#include "proto/eager_short.h"

enum handle_state {
    HANDLE_IDLE,
    HANDLE_ACTIVE,   /* started, and not yet ended by a wait */
    HANDLE_CONSUMED, /* by a multiple; kept only so that a later use gets a clear error */
    HANDLE_ORPHANED, /* freed while active; it goes when its messages have finished */
};

enum stream_use {
    STREAM_UNUSED,
    STREAM_STARTED,
    STREAM_AWAITED, /* it counts as idle as soon as its runs are over */
};

enum handle_course {
    COURSE_GENERAL,
    COURSE_EXPRESS_SEND, /* see express.h */
    COURSE_EXPRESS_RECEIVE,
};

struct handle {
    struct completion completion;
    struct message *first, *last;
    struct task *tasks;
    uint8_t state;    /* enum handle_state */
    uint8_t course;   /* enum handle_course */
    bool polls_first; /* whether an announcement that is already here would save a trip */
    bool has_invitations;
    bool has_residents;
    bool uses_cache;    /* of registrations */
    bool has_run;       /* only kept up if it does */
    uint8_t stream_use; /* enum stream_use; like the state, only the program's thread changes it */
    int status;         /* of its last operation, a QMP_status_t */
    struct handle *consumed, *last_consumed; /* a chain through `consumed` */
    struct handle *next_orphan;
    uint64_t plea_time;                           /* 0 until a wait has first looked at the clock */
    struct message *open_receive, *next_to_plead; /* from then on: none before these is one */
    struct stream_run *last_run;
    size_t run_count;
    struct list in_inspection; /* zeros unless it is */
};

extern struct slab handles;

/* These two return NULL when out of memory, with nothing changed. */
struct handle *handle_create(const struct message_request *request, const struct layout *layout);
struct handle *handle_create_empty(void);

/* The same for a buffer on a GPU, whose resident it takes over. */
struct handle *handle_create_for_resident(const struct message_request *request,
                                          struct resident *resident);

/* Takes over the task, and destroys it if memory runs out. */
struct handle *handle_create_for_task(struct task *task);

/* Gives each message of an idle handle its new base. If one cannot be used, nothing changes. */
bool handle_move(struct handle *handle, void *const bases[], struct errmsg *err);

/* Moves the messages of `part` to the end of `multiple`. Both are idle. */
void handle_consume(struct handle *multiple, struct handle *part);

/* An active handle runs on until its messages have finished. */
void handle_free(struct handle *handle);

/* For a handle whose completion has a refused receive. */
COLD void handle_describe_refusal(const struct handle *handle, struct errmsg *err);
COLD _Noreturn void handle_report_unseen_refusal(const struct handle *handle);

void handles_reap_orphans(void);

/* Ends all handles, in whatever state. The connections must be closed. */
void handles_close(void);

/* Once its messages, and those of its tasks, have their numbers. Nothing may be polled in between.
 */
void handle_launch(struct handle *handle);

/* These return QMP_SUCCESS, so that an entry point can end in a jump to them. */
int handle_start_generally(struct handle *handle);
int handle_start_express_send(struct handle *handle);
int handle_start_express_receive(struct handle *handle);

static inline int handle_start(struct handle *handle)
{
    handle->state = HANDLE_ACTIVE;
    if (handle->course == COURSE_EXPRESS_SEND)
        return handle_start_express_send(handle);
    if (handle->course == COURSE_EXPRESS_RECEIVE)
        return handle_start_express_receive(handle);
    return handle_start_generally(handle);
}

/*
 * Every wait for a handle calls this now and then. If the wait has lasted, and is for nothing but
 * sends, it asks their receivers to take them without a receive. It also makes a report that is
 * due.
 */
void handle_plead(struct handle *handle);

enum { TURNS_PER_PLEA = 32 };

void handle_wait_in_turns(struct handle *handle);

/* One try for an express receive. */
static ALWAYS_INLINE void handle_listen(struct handle *handle)
{
    struct message *receive = handle->first;
    const void *body =
        receive->state == MESSAGE_POSTED ? express_listen(receive, TAG_PROGRAM) : NULL;

    if (unlikely(!body))
        return;
    copy_bytes(layout_start(&receive->layout), body, receive->layout.bytes);
    job.unsettled--;
    message_finish_unwatched(receive);
}

/* For one that has messages pending. */
static ALWAYS_INLINE void handle_wait(struct handle *handle)
{
    if (handle->course == COURSE_EXPRESS_RECEIVE)
        handle_listen(handle);
    if (handle->completion.pending)
        handle_wait_in_turns(handle);
}
