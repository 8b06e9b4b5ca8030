/*
 * The beginning and end of every call, and each context's reader-writer lock.
 *
 * A reader holds the mock's mutex and never waits while it holds the lock. So readers need not be
 * counted: a writer that has the mutex knows that there are none.
 */
#include "internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

pthread_mutex_t driver_mutex = PTHREAD_MUTEX_INITIALIZER;

static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static struct call *blocked_calls;

uint64_t patience(void)
{
    const char *seconds = getenv("TEST_GPU_PATIENCE");

    return seconds && *seconds ? (uint64_t)(strtod(seconds, NULL) * (double)SECOND) : 60 * SECOND;
}

void give_up(const char *who)
{
    fprintf(stderr, "The mock CUDA driver has run out of patience:\n");
    for (size_t i = 0; i < DEVICES; i++) {
        const struct call *writer = primaries[i].writer;

        if (writer)
            fprintf(stderr, "  the lock of GPU %zu is held by %s on thread %s\n", i, writer->name,
                    writer->thread);
        else if (primaries[i].is_active)
            fprintf(stderr, "  the lock of GPU %zu is free\n", i);
    }
    for (const struct call *call = blocked_calls; call; call = call->next)
        fprintf(stderr, "  %s on thread %s waits for %s\n", call->name, call->thread,
                call->waits_for);
    print_queues();
    undefined("%s is stuck", who);
}

void announce_change(void)
{
    pthread_cond_broadcast(&change);
}

void await_change(struct call *call, const char *what)
{
    uint64_t wake_up = clock_read(CLOCK_REALTIME) + 100 * MILLISECOND;
    struct call **place = &blocked_calls;

    if (!call->deadline) {
        call->deadline = clock_now() + patience();
        prctl(PR_GET_NAME, call->thread);
    }
    call->waits_for = what;
    call->next = blocked_calls;
    blocked_calls = call;
    if (clock_now() > call->deadline)
        give_up(call->name);
    pthread_cond_timedwait(
        &change, &driver_mutex,
        &(struct timespec){(time_t)(wake_up / SECOND), (long)(wake_up % SECOND)});
    while (*place != call)
        place = &(*place)->next;
    *place = call->next;
}

/* Any call can be kept out by a writer that waits for the very work that needs this thread. */
static void check_library_thread(struct call *call)
{
    if (!has_queued_work() || prctl(PR_GET_NAME, call->thread) != 0 ||
        strncmp(call->thread, "qmp-", 4) != 0)
        return;
    const char *work = work_that_waits_for_host();

    if (work)
        undefined("thread %s calls %s while %s waits for the CPU, which can deadlock", call->thread,
                  call->name, work);
}

void begin_call(struct call *call)
{
    if (mock_thread_role())
        undefined("%s calls %s", mock_thread_role(), call->name);
    pthread_mutex_lock(&driver_mutex);
    mock_counts.calls += !(rules_of(call->name) & UNCOUNTED);
    check_library_thread(call);
}

void end_call(struct call *call)
{
    if (call->written) {
        call->written->writer = NULL;
        announce_change();
    }
    pthread_mutex_unlock(&driver_mutex);
}

void lock_for_reading(struct call *call, CUcontext context)
{
    while (call->written != context && (context->writer || context->waiting_writers))
        await_change(call, "the lock, to read");
}

static void lock_for_writing(struct call *call, CUcontext context)
{
    if (call->written == context)
        return;
    mock_counts.synchronizing_calls++;
    context->waiting_writers++;
    while (context->writer)
        await_change(call, "the lock, to write");
    context->waiting_writers--;
    context->writer = call;
    call->written = context;
}

CUresult lock_for_step(struct call *call, CUcontext context, const char *step)
{
    unsigned rules = rules_of(step);

    if (rules & UNSAFE)
        TRY(check_unsafe_call());
    if (rules & WRITES)
        lock_for_writing(call, context);
    else
        lock_for_reading(call, context);
    if (rules & DRAINS)
        drain(call, context);
    return check_context(context);
}

CUresult lock_context(struct call *call, CUcontext context)
{
    TRY(check_context(context));
    return lock_for_step(call, context, call->name);
}
