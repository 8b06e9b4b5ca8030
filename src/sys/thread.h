#pragma once

#include <pthread.h>
#include <signal.h>

/* Like pthread_create, for a thread that takes no signals: they are the program's. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, programs;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &programs);
    int error = pthread_create(thread, NULL, run, argument);

    pthread_sigmask(SIG_SETMASK, &programs, NULL);
    return error;
}
