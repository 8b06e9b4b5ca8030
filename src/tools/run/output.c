/* The job's output: all of it arrives, or the job fails and says why. */
#include "children.h"
#include "launch.h"

#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROMPT_INTERVAL (200 * MILLISECOND)

/* After the last rank has ended: for a process that it has left behind, and for a filter. */
#define LEFTOVER_TIMEOUT (5 * SECOND)
#define FILTER_TIMEOUT (60 * SECOND)

/* In a job that has failed, what reads a pipe may also be a program that is stuck. */
#define FAILED_SILENCE_MAX (10 * SECOND)

static bool are_same_file(int a, int b)
{
    struct stat first, second;

    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && is_same_file(&first, &second);
}

void output_open(struct launch *launch)
{
    for (int i = 0; i < 2; i++)
        launch->sinks[i] = (struct sink){STDOUT_FILENO + i, .await_room = supervise_until_writable,
                                         .context = launch};
    launch->joins_streams = are_same_file(STDOUT_FILENO, STDERR_FILENO);
    for (int i = 0; i < launch->size; i++) {
        launch->ranks[i].output = (struct iofwd){-1, &launch->sinks[0]};
        launch->ranks[i].errors = (struct iofwd){-1, &launch->sinks[1]};
    }
}

void output_say(struct launch *launch, const char *text)
{
    sink_end_line(&launch->sinks[!launch->joins_streams]);
    fprintf(stderr, "qmp-run on %s: %s\n", host_name(), text);
}

static size_t iofwd_count(const struct launch *launch)
{
    return 2 * (size_t)launch->size;
}

static struct iofwd *iofwd_at(const struct launch *launch, size_t index)
{
    return index % 2 ? &launch->ranks[index / 2].errors : &launch->ranks[index / 2].output;
}

/* The status that a program would have had itself, such as SIGPIPE's when its reader has gone. */
static int status_for(const struct sink *sink)
{
    return sink->error == EPIPE ? STATUS_OF_SIGNAL + SIGPIPE : EXIT_FAILURE;
}

static bool has_prompt(const struct launch *launch)
{
    const struct rank *first = launch->ranks;

    return first->pid && (first->output.held_bytes || first->errors.held_bytes);
}

/* An unfinished line is held back, unless it has no other to mix with, or waits for an answer. */
static void flush_prompt(struct launch *launch)
{
    if (launch->size > 1) {
        if (!has_prompt(launch) || clock_now() < launch->next_prompt_time)
            return;
        launch->next_prompt_time = clock_now() + PROMPT_INTERVAL;
        if (!awaits_input(launch->ranks->pid))
            return;
    }
    iofwd_flush(&launch->ranks->output);
    iofwd_flush(&launch->ranks->errors);
}

bool output_poll(struct launch *launch)
{
    struct pollfd *watches = supervise_other_watches(launch);
    bool has_come = false;

    for (size_t i = 0; i < iofwd_count(launch); i++)
        watches[i] = (struct pollfd){iofwd_at(launch, i)->source, POLLIN, 0};
    supervise_once(launch, iofwd_count(launch), has_prompt(launch) || !launch->running);
    for (size_t i = 0; i < iofwd_count(launch); i++)
        has_come |= watches[i].revents && iofwd_pump(iofwd_at(launch, i));
    flush_prompt(launch);
    for (size_t i = 0; i < COUNT_OF(launch->sinks); i++)
        if (launch->sinks[i].error)
            launch_fail(launch, status_for(&launch->sinks[i]), 0, NULL);
    return has_come;
}

static bool has_open_pipe(const struct launch *launch)
{
    for (size_t i = 0; i < iofwd_count(launch); i++)
        if (iofwd_at(launch, i)->source >= 0)
            return true;
    return false;
}

static bool is_forwarded(const struct stat *file, const void *launch)
{
    for (size_t i = 0; i < iofwd_count(launch); i++)
        if (is_same_file(file, &iofwd_at(launch, i)->far_end))
            return true;
    return false;
}

/* It stands still while our own reader is slow, since the ranks' filters are then held up too. */
static uint64_t own_clock(const struct launch *launch)
{
    return clock_now() - launch->time_held_up;
}

/* A daemon may never end, and has none of the ranks' output. A filter may have some. */
static void await_leftovers(struct launch *launch)
{
    uint64_t start = own_clock(launch), next_check = LEFTOVER_TIMEOUT;

    for (; !launch->has_failed && (has_open_pipe(launch) || has_draining_filters());
         output_poll(launch)) {
        if (own_clock(launch) - start < next_check)
            continue;
        if (!has_filters(is_forwarded, launch) && !has_draining_filters()) {
            output_say(launch, "a rank has left a process behind, whose further output is dropped");
            return;
        }
        if (next_check == LEFTOVER_TIMEOUT)
            output_say(launch, "the ranks have ended; waiting for a filter of their output");
        if (next_check >= FILTER_TIMEOUT) {
            launch->status = EXIT_FAILURE;
            output_say(launch,
                       "output may be lost, since a filter has not ended a minute after the ranks. "
                       "Perhaps a process that a rank has left behind keeps its input open");
            return;
        }
        next_check += LEFTOVER_TIMEOUT;
    }
}

/* The cause of the failure may be in one. Each ends by itself once its writer has been killed. */
static void await_filters(struct launch *launch)
{
    uint64_t start = own_clock(launch), last_output = start;

    for (kill_leftovers(true); has_filters(NULL, NULL); kill_leftovers(true)) {
        if (output_poll(launch))
            last_output = own_clock(launch);
        if (own_clock(launch) - last_output > FAILED_SILENCE_MAX ||
            own_clock(launch) - start > FILTER_TIMEOUT) {
            output_say(launch, "a filter of the ranks' output has not ended, and is killed");
            break;
        }
    }
    kill_leftovers(false);
}

/* A network file system may report a full disk only when the file is closed. */
static void report_loss(struct launch *launch, struct sink *sink)
{
    char text[256];

    if (close(dup(sink->descriptor)) != 0 && !sink->error && errno != EBADF)
        sink->error = errno;
    if (!sink->error)
        return;
    snprintf(text, sizeof text, "output is lost, since the standard %s cannot be written: %s",
             sink->descriptor == STDOUT_FILENO ? "output" : "error stream", strerror(sink->error));
    output_say(launch, text);
    if (!launch->status)
        launch->status = status_for(sink);
}

_Noreturn void output_abandon(struct launch *launch, int signal)
{
    struct pollfd errors = {STDERR_FILENO, POLLOUT, 0};

    /* A reader that is stuck may be the very reason for the signal. */
    if (poll(&errors, 1, 0) == 1)
        fprintf(
            stderr,
            "%sqmp-run on %s: output may be lost, since signal %d (%s) came before its end%s%s\n",
            launch->sinks[!launch->joins_streams].owner ? "\n" : "", host_name(), signal,
            strsignal(signal), launch->failure_text[0] ? "; " : "", launch->failure_text);
    exit(launch->status ? launch->status : STATUS_OF_SIGNAL + signal);
}

void output_close(struct launch *launch)
{
    await_leftovers(launch);
    if (launch->has_failed)
        await_filters(launch);
    for (size_t i = 0; i < iofwd_count(launch); i++)
        iofwd_finish(iofwd_at(launch, i));
    for (size_t i = 0; i < COUNT_OF(launch->sinks); i++)
        report_loss(launch, &launch->sinks[i]);
}
