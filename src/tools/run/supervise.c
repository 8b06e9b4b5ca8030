/* The launcher's event loop: PMI requests, signals, and the end of ranks. */
#include "children.h"
#include "launch.h"

#include "base/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME_TO_TERMINATE (2 * SECOND)

/* For the others to notice, and call their error functions; or to leave in the same way. */
#define GRACE_AFTER_DEATH SECOND

enum { TICK_MS = 100 };

static const int passed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

void launch_fail(struct launch *launch, int status, uint64_t grace, const char *format, ...)
{
    va_list values;

    if (launch->has_failed)
        return;
    launch->has_failed = true;
    launch->status = status;
    launch->terminate_time = clock_now() + grace;
    launch->kill_time = launch->terminate_time + TIME_TO_TERMINATE;
    if (!format)
        return;
    va_start(values, format);
    vsnprintf(launch->failure_text, sizeof launch->failure_text, format, values);
    va_end(values);
}

static void signal_ranks(const struct launch *launch, int signal)
{
    for (int i = 0; i < launch->size; i++)
        if (launch->ranks[i].pid)
            kill(launch->ranks[i].pid, signal);
}

static void on_rank_end(struct launch *launch, int number, int status)
{
    struct rank *rank = &launch->ranks[number];
    uint64_t grace = rank->phase == PMI_JOINED ? GRACE_AFTER_DEATH : 0;

    rank->pid = 0;
    launch->running--;
    if (WIFSIGNALED(status))
        launch_fail(launch, STATUS_OF_SIGNAL + WTERMSIG(status), grace,
                    "rank %d was ended by signal %d (%s)", number, WTERMSIG(status),
                    strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status))
        launch_fail(launch, WEXITSTATUS(status), grace, "rank %d has exited with status %d", number,
                    WEXITSTATUS(status));
    else if (launch->size > 1 && rank->phase != PMI_SILENT && rank->phase != PMI_FINALIZED)
        launch_fail(launch, EXIT_FAILURE, grace,
                    "rank %d has exited without QMP_finalize_msg_passing", number);
}

static void reap(struct launch *launch)
{
    int status;

    for (pid_t pid; (pid = reap_child(&status)) > 0;)
        for (int i = 0; i < launch->size; i++)
            if (launch->ranks[i].pid == pid)
                on_rank_end(launch, i, status);
}

/* The others are meant for the ranks, such as a batch system's call for a checkpoint. */
static bool asks_for_the_end(int signal)
{
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

static void on_signals(struct launch *launch)
{
    struct signalfd_siginfo signal;

    while (read(launch->signals, &signal, sizeof signal) == sizeof signal) {
        /* The ranks are in our process group, so they already have what the keyboard sent. */
        bool is_from_keyboard = signal.ssi_code == SI_KERNEL &&
                                (signal.ssi_signo == SIGINT || signal.ssi_signo == SIGQUIT);

        /* The write has failed too, and says more. */
        if (signal.ssi_signo == SIGPIPE || signal.ssi_signo == SIGXFSZ)
            continue;
        if (signal.ssi_signo == SIGCHLD)
            reap(launch);
        else if (!launch->running && asks_for_the_end((int)signal.ssi_signo))
            output_abandon(launch, (int)signal.ssi_signo);
        else if (!is_from_keyboard)
            signal_ranks(launch, (int)signal.ssi_signo);
    }
}

static void check_for_early_exit(struct launch *launch)
{
    for (int i = 0; launch->in_barrier && launch->running < launch->size && i < launch->size; i++)
        if (!launch->ranks[i].pid)
            launch_fail(launch, EXIT_FAILURE, 0,
                        "rank %d has exited, and the others wait for it in QMP_init_msg_passing",
                        i);
}

static void end_ranks_when_due(struct launch *launch)
{
    uint64_t now = clock_now();

    if (launch->terminate_time && now >= launch->terminate_time) {
        launch->terminate_time = 0;
        signal_ranks(launch, SIGTERM);
    }
    if (launch->kill_time && now >= launch->kill_time)
        signal_ranks(launch, SIGKILL);
}

void supervise_once(struct launch *launch, size_t others, bool needs_timer)
{
    struct pollfd *watches = launch->watches;
    size_t size = (size_t)launch->size;

    for (size_t i = 0; i < size; i++)
        watches[i] = (struct pollfd){launch->ranks[i].pmi.socket, POLLIN, 0};
    watches[size] = (struct pollfd){launch->signals, POLLIN, 0};
    if (poll(watches, size + 1 + others, needs_timer || launch->has_failed ? TICK_MS : -1) < 0 &&
        errno != EINTR)
        launch_fail(launch, EXIT_FAILURE, 0, "cannot watch the ranks: %s", strerror(errno));
    /* A death comes before the aborts that it causes. */
    on_signals(launch);
    for (size_t i = 0; i < size; i++)
        if (watches[i].revents)
            pmi_serve(launch, (int)i);
    check_for_early_exit(launch);
    end_ranks_when_due(launch);
}

struct pollfd *supervise_other_watches(const struct launch *launch)
{
    return launch->watches + launch->size + 1;
}

void supervise_until_writable(void *context, int descriptor)
{
    struct pollfd target = {descriptor, POLLOUT, 0};
    struct launch *launch = context;

    while (poll(&target, 1, 0) == 0) {
        uint64_t start = clock_now();

        *supervise_other_watches(launch) = target;
        supervise_once(launch, 1, false);
        launch->time_held_up += clock_now() - start;
    }
}

static int take_over_signals(struct launch *launch)
{
    sigset_t ours;

    sigemptyset(&ours);
    sigaddset(&ours, SIGCHLD);
    sigaddset(&ours, SIGPIPE);
    sigaddset(&ours, SIGXFSZ);
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++)
        sigaddset(&ours, passed_signals[i]);
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, there would be no status to reap */
    sigprocmask(SIG_BLOCK, &ours, &launch->original_mask);
    return signalfd(-1, &ours, SFD_NONBLOCK | SFD_CLOEXEC);
}

static void raise_file_limit(struct launch *launch)
{
    getrlimit(RLIMIT_NOFILE, &launch->original_files);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){launch->original_files.rlim_max, launch->original_files.rlim_max});
}

static void run(struct launch *launch)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    raise_file_limit(launch);
    output_open(launch);
    spawn_ranks(launch);
    while (launch->running)
        output_poll(launch);
    /* So that a program which has outlived its rank's script learns of the end. */
    for (int i = 0; launch->has_failed && i < launch->size; i++)
        shutdown(launch->ranks[i].pmi.socket, SHUT_WR);
    output_close(launch);
    pmi_forget_values(launch);
}

int supervise(struct launch *launch)
{
    launch->signals = take_over_signals(launch);
    launch->watches = calloc(3 * (size_t)launch->size + 1, sizeof *launch->watches);
    launch->ranks = calloc((size_t)launch->size, sizeof *launch->ranks);
    if (launch->watches && launch->ranks && launch->signals >= 0 && note_inherited_children())
        run(launch);
    else
        launch_fail(launch, EXIT_FAILURE, 0, "cannot set up: %s", strerror(errno));
    if (launch->failure_text[0])
        output_say(launch, launch->failure_text);
    free(launch->ranks);
    free(launch->watches);
    return launch->status;
}
