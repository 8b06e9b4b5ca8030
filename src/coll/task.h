/* Work of several steps that a handle starts and the progress loop carries on: a declared sum. */
#pragma once

#include "proto/request.h"

struct task {
    const struct task_type *type;
    struct completion *completion; /* its handle's */
    struct message *messages;      /* a chain, in the order of their numbers */
    struct comm *comm;
    struct call call;
    struct task *next_part;
    struct list in_running, in_ready;
};

struct task_type {
    void (*start)(struct task *task);
    /* Goes on as far as it can, and returns whether the task is over. The next call comes after
     * task_wake, which a completion with this waiter calls. */
    bool (*advance)(struct task *task);
    /* It may be running only if the connections are closed. */
    void (*destroy)(struct task *task);
};

/* When its messages take their numbers, which fixes its place among the collectives. */
static inline void task_log_call(const struct task *task)
{
    call_begin(&task->comm->calls, task->call.collective, task->call.bytes, 0);
}

/* Its messages have their numbers. */
void task_start(struct task *task);
void task_destroy(struct task *task);

extern struct list running_tasks, ready_tasks;

/* Those that have been woken. Returns whether one has ended. */
bool tasks_advance(void);

/* So that each looks now and then whether it waits in vain. */
void tasks_wake_all(void);
