#include "binding.h"
#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* As a shell reports them. */
enum { STATUS_CANNOT_EXECUTE = 126, STATUS_NOT_FOUND = 127 };

enum { OURS, THEIRS };

/* Pairs of descriptors, or of -1 where the rank simply inherits ours. */
struct plumbing {
    int pmi[2], output[2], errors[2];
    int exec_status[2]; /* closed by a successful exec, or carrying its errno */
};

/* It passes bytes on as they are, and leaves the rest to the real one. */
static bool make_terminal_like(int descriptor, int ends[2])
{
    struct termios mode;
    struct winsize size;

    if (tcgetattr(descriptor, &mode) != 0 || ioctl(descriptor, TIOCGWINSZ, &size) != 0)
        return false;
    cfmakeraw(&mode);
    if (openpty(&ends[OURS], &ends[THEIRS], NULL, &mode, &size) != 0)
        return false;
    fcntl(ends[OURS], F_SETFD, FD_CLOEXEC);
    fcntl(ends[THEIRS], F_SETFD, FD_CLOEXEC);
    return true;
}

/* A single rank inherits a terminal; others get a pty each, so that stdio flushes each line. */
static bool make_output_pipe(const struct launch *launch, int descriptor, int ends[2])
{
    if (launch->size == 1 && isatty(descriptor))
        return true;
    return (make_terminal_like(descriptor, ends) || pipe2(ends, O_CLOEXEC) == 0) &&
           fcntl(ends[OURS], F_SETFL, O_NONBLOCK) == 0;
}

static bool make_plumbing(const struct launch *launch, struct plumbing *pipes)
{
    *pipes = (struct plumbing){{-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}};
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pipes->pmi) == 0 &&
           make_output_pipe(launch, STDOUT_FILENO, pipes->output) &&
           (launch->joins_streams || make_output_pipe(launch, STDERR_FILENO, pipes->errors)) &&
           pipe2(pipes->exec_status, O_CLOEXEC) == 0;
}

static void close_ends(const struct plumbing *pipes, int side)
{
    const int ends[] = {pipes->pmi[side], pipes->output[side], pipes->errors[side],
                        pipes->exec_status[side]};

    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (ends[i] >= 0)
            close(ends[i]);
}

static void export_number(const char *name, int value)
{
    char text[16];

    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, 1);
}

static void connect_streams(const struct launch *launch, const struct plumbing *pipes, int rank)
{
    if (rank != 0)
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    if (pipes->output[THEIRS] >= 0)
        dup2(pipes->output[THEIRS], STDOUT_FILENO);
    if (launch->joins_streams)
        dup2(STDOUT_FILENO, STDERR_FILENO);
    else if (pipes->errors[THEIRS] >= 0)
        dup2(pipes->errors[THEIRS], STDERR_FILENO);
}

static _Noreturn void become_rank(const struct launch *launch, int rank,
                                  const struct plumbing *pipes, const cpu_set_t *share,
                                  pid_t launcher)
{
    /* A launcher that is killed cannot end the job, so the kernel does. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != launcher)
        _exit(EXIT_FAILURE);
    connect_streams(launch, pipes, rank);
    fcntl(pipes->pmi[THEIRS], F_SETFD, 0);
    export_number("PMI_FD", pipes->pmi[THEIRS]);
    export_number("PMI_RANK", rank);
    export_number("PMI_SIZE", launch->size);
    unsetenv("PMI_PORT"); /* an outer launcher's */
    if (share)
        sched_setaffinity(0, sizeof *share, share);
    setrlimit(RLIMIT_NOFILE, &launch->original_files);
    sigprocmask(SIG_SETMASK, &launch->original_mask, NULL);
    execvp(launch->command[0], launch->command);
    int error = errno;

    _exit(write(pipes->exec_status[THEIRS], &error, sizeof error) < 0 ? EXIT_FAILURE
                                                                      : STATUS_NOT_FOUND);
}

static void spawn_rank(struct launch *launch, int number, const cpu_set_t *share)
{
    struct rank *rank = &launch->ranks[number];
    struct plumbing pipes;
    pid_t launcher = getpid();
    pid_t pid = make_plumbing(launch, &pipes) ? fork() : -1;
    int error = errno;

    if (pid == 0)
        become_rank(launch, number, &pipes, share, launcher);
    fstat(pipes.output[THEIRS], &rank->output.far_end);
    fstat(pipes.errors[THEIRS], &rank->errors.far_end);
    close_ends(&pipes, THEIRS);
    if (pid < 0) {
        close_ends(&pipes, OURS);
        launch_fail(launch, EXIT_FAILURE, 0, "cannot start rank %d: %s%s", number, strerror(error),
                    error == EMFILE ? "; raise ulimit -n" : "");
        return;
    }
    rank->pid = pid;
    rank->pmi.socket = pipes.pmi[OURS];
    rank->output.source = pipes.output[OURS];
    rank->errors.source = pipes.errors[OURS];
    launch->running++;
    if (read(pipes.exec_status[OURS], &error, sizeof error) == sizeof error)
        launch_fail(launch, error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE, 0,
                    "cannot run %s: %s%s", launch->command[0], strerror(error),
                    error == ENOENT && access(launch->command[0], X_OK) == 0 &&
                            !strchr(launch->command[0], '/')
                        ? "; put ./ before a program in this folder"
                        : "");
    close(pipes.exec_status[OURS]);
}

void spawn_ranks(struct launch *launch)
{
    static struct hardware_thread threads[CPU_SETSIZE];
    size_t thread_count = launch->binds ? binding_discover(threads) : 0;

    for (int i = 0; i < launch->size; i++)
        launch->ranks[i].pmi.socket = -1;
    for (int i = 0; i < launch->size && !launch->has_failed; i++) {
        cpu_set_t share;
        bool is_bound = binding_share(threads, thread_count, i, launch->size, &share);

        spawn_rank(launch, i, is_bound ? &share : NULL);
    }
}
