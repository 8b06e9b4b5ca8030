/*
 * usage: passive_launcher RANKS PROGRAM [ARGUMENT...]
 * Answers PMI and does nothing else: it ignores deaths and aborts, and its ranks outlive it.
 */
#include "check.h"
#include "tools/run/launch.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE_MAX_HERE = 16 };

void launch_fail(UNUSED struct launch *launch, UNUSED int status, UNUSED uint64_t grace,
                 UNUSED const char *format, ...)
{
}

static void export_number(const char *name, int value)
{
    char text[16];

    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, 1);
}

static void start_rank(struct launch *launch, int number)
{
    int ends[2];

    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    launch->ranks[number].pmi.socket = ends[0];
    CHECK((launch->ranks[number].pid = fork()) >= 0);
    if (launch->ranks[number].pid) {
        close(ends[1]);
        return;
    }
    export_number("PMI_FD", dup(ends[1]));
    export_number("PMI_RANK", number);
    export_number("PMI_SIZE", launch->size);
    execvp(launch->command[0], launch->command);
    _exit(127);
}

/* The dead stay zombies until all have ended. */
int main(int argc, char **argv)
{
    struct rank *ranks = test_allocate(SIZE_MAX_HERE * sizeof *ranks);
    struct launch launch = {.ranks = ranks, .command = argv + 2};
    struct pollfd sockets[SIZE_MAX_HERE];
    int failures = 0, status;

    CHECK(argc > 2 && (launch.size = (int)strtol(argv[1], NULL, 10)) <= SIZE_MAX_HERE);
    for (int i = 0; i < launch.size; i++)
        start_rank(&launch, i);
    for (int open = launch.size; open;) {
        for (int i = 0; i < launch.size; i++)
            sockets[i] = (struct pollfd){ranks[i].pmi.socket, POLLIN, 0};
        poll(sockets, (nfds_t)launch.size, -1);
        for (int i = 0; i < launch.size; i++) {
            if (!sockets[i].revents)
                continue;
            pmi_serve(&launch, i);
            open -= ranks[i].pmi.socket < 0;
        }
    }
    for (int i = 0; i < launch.size; i++) {
        CHECK(waitpid(ranks[i].pid, &status, 0) > 0);
        printf("rank %d ended with %d\n", i,
               WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
        failures += status != 0;
    }
    pmi_forget_values(&launch);
    free(ranks);
    return failures > 0;
}
