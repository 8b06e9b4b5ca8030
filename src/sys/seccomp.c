#include "sys/seccomp.h"

#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The bare call runs none of the program's fork handlers, and the child's end raises no SIGCHLD. */
bool seccomp_spares(long call)
{
    sigset_t all, programs;
    int status = -1;

    if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER)
        return true;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &programs);
    pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);

    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0L); /* so that its death leaves no core file */
        syscall(call, 0L, 0L, 0L, 0L, 0L, 0L);
        syscall(SYS_exit, 0L);
    }
    if (child > 0)
        waitpid(child, &status, (int)__WCLONE);
    pthread_sigmask(SIG_SETMASK, &programs, NULL);
    return status == 0;
}
