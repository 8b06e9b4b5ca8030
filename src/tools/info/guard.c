#include "guard.h"

#include "api/api.h"
#include "progress/progress.h"

#include <pthread.h>
#include <setjmp.h>

static pthread_t main_thread;
static jmp_buf way_out;
static uint64_t end_of_work; /* 0 while there is none; only the main thread uses it */
static atomic_bool is_lost;
static void (*first_timer)(uint64_t now);

static bool is_main_thread(void)
{
    return pthread_equal(pthread_self(), main_thread);
}

/* A progress thread has the lock here. It leaves the jump to the main thread's next timer. */
static void on_fatal(int status)
{
    is_lost = true;
    if (!is_main_thread()) {
        lock_release();
        pthread_exit(NULL);
    }
    if (end_of_work)
        longjmp(way_out, GUARD_LOST);
    end_failed_job(status);
}

static void on_timer(uint64_t now)
{
    if (is_main_thread() && end_of_work && (is_lost || now > end_of_work))
        longjmp(way_out, is_lost ? GUARD_LOST : GUARD_LATE);
    first_timer(now);
}

void guard_install(void)
{
    lock_acquire();
    main_thread = pthread_self();
    first_timer = progress_handlers.timers[0];
    progress_handlers.timers[0] = on_timer;
    fatal_set_handler(on_fatal);
    lock_release();
}

/* After a jump the lock is still held, and with no other thread left it is not needed. */
static enum guard_outcome give_up(enum guard_outcome outcome)
{
    end_of_work = 0;
    is_lost = true;
    progress_threads_stop();
    lock.is_needed = false;
    return outcome;
}

enum guard_outcome guard_run(void (*work)(void *argument), void *argument, uint64_t deadline)
{
    if (is_lost)
        return give_up(GUARD_LOST);
    switch (setjmp(way_out)) {
    case GUARD_LATE:
        return give_up(GUARD_LATE);
    case GUARD_LOST:
        return give_up(GUARD_LOST);
    default:
        end_of_work = deadline;
        work(argument);
        end_of_work = 0;
        return GUARD_DONE;
    }
}

bool guard_has_lost_library(void)
{
    return is_lost;
}
