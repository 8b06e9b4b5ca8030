/*
 * For two ranks over UCX's TCP. Rank 1 dies as it is about to accept rank 0's connection, and the
 * reset reaches rank 0 before its connect returns. A loaded host does this by chance.
 */
#include "job.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_victim;

/* These two replace the C library's. Rank 0 accepts nothing, so that it has to connect. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): its names are reserved
int accept(UNUSED int listener, UNUSED __SOCKADDR_ARG address, UNUSED socklen_t *bytes)
{
    if (is_victim)
        raise(SIGKILL);
    errno = EAGAIN;
    return -1;
}

int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t bytes)
{
    int result = (int)syscall(SYS_connect, socket, address, bytes);

    if (result == 0 && !is_victim) {
        CHECK(poll(&(struct pollfd){.fd = socket}, 1, -1) == 1);
        puts("the connection is reset");
    }
    return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

int main(void)
{
    const char *number = getenv("PMI_RANK");

    is_victim = number && strcmp(number, "1") == 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    QMP_set_error_function(report_error);
    job_join();
    QMP_barrier();
    test_fail(__FILE__, __LINE__, "rank %d has gone on alone", rank);
}
