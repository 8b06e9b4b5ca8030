/* Work of several steps that a handle starts and the progress loop carries on: a declared sum. */
#pragma once

#include "core/message.h"

struct task {
    const struct task_type *type;
    struct completion *completion; /* its handle's */
    struct message *messages;      /* a chain, in the order of their numbers */
    struct comm *comm;
    struct call call;
    struct task *next_part;
    struct list in_running;
};

struct task_type {
    void (*start)(struct task *task);
    /* Goes on as far as it can, and returns whether the task is over. */
    bool (*advance)(struct task *task);
    /* It may be running only if the links are closed. */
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

extern struct list running_tasks;

/* Returns whether one has ended. */
bool tasks_advance(void);
