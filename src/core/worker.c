#include "core/worker.h"

#include "base/clock.h"
#include "core/lock.h"
#include "core/progress.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#define SHORTEST_NAP (50 * MICROSECOND)
#define LONGEST_NAP (2 * MILLISECOND)

static pthread_t thread;
static atomic_bool is_running; /* relaxed: the join orders all else */

static void *work(void *unused)
{
    uint64_t nap = LONGEST_NAP;

    while (atomic_load_explicit(&is_running, memory_order_relaxed)) {
        nanosleep(&(struct timespec){.tv_nsec = (long)nap}, NULL);
        /* Waiting for the lock would make its holder wait for us, and we may share its core. */
        bool has_lock = lock_try(), moved = has_lock && progress_for_absent_program();

        if (has_lock)
            lock_release();
        nap = moved ? SHORTEST_NAP : min_size(2 * nap, LONGEST_NAP);
    }
    return unused;
}

bool worker_start(struct fault *fault)
{
    sigset_t all, programs;

    lock.is_needed = true;
    is_running = true;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &programs);
    int error = pthread_create(&thread, NULL, work, NULL);

    pthread_sigmask(SIG_SETMASK, &programs, NULL);
    is_running = !error;
    return !error || fault_set(fault, "cannot start the progress thread: %s", strerror(error));
}

void worker_stop(void)
{
    if (atomic_exchange(&is_running, false))
        pthread_join(thread, NULL);
}
