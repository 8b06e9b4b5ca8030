#include "thread/progress_thread.h"

#include "base/clock.h"
#include "base/counters.h"
#include "coll/task.h"
#include "job/job.h"
#include "job/lock.h"
#include "progress/progress.h"
#include "proto/copy_queue.h"
#include "sys/descriptor.h"
#include "sys/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Each look of a worker that has no core of its own interrupts the program. */
#define LONGEST_NAP (2 * MILLISECOND)
/* Each look of a polling worker takes the lock's cache line from the program. */
#define POLLING_RETREAT (20 * MICROSECOND)
/* On a shared core, a thread that naps gets its turn sooner than one that yields. */
#define NAP_ON_CALL (20 * MICROSECOND)

struct worker {
    pthread_t thread;
    size_t number;
    int bell;
    atomic_int cpu; /* relaxed: it only tunes the naps */
    uint64_t nap;
    bool is_on_call;        /* as of its last visit */
    bool has_slept_briefly; /* since it armed the interfaces */
    uint64_t uncounted_wakeups;
    uint64_t looks, useful_looks, bundles, chores;
};

static struct worker workers[WORKERS_MAX];
static size_t worker_count;
static atomic_bool is_running; /* relaxed: the join orders all else */

bool worker_is_armed;

static void ring(const struct worker *worker)
{
    eventfd_write(worker->bell, 1);
}

/* The queue's owner may be the caller, which is awake. */
static void on_chore(size_t queue)
{
    if (job.settings.worker_wakeup == WAKEUP_EVENT &&
        !pthread_equal(workers[queue].thread, pthread_self()))
        ring(&workers[queue]);
}

void progress_thread_wake(void)
{
    if (job.settings.worker_wakeup == WAKEUP_EVENT)
        ring(&workers[0]);
}

void worker_rouse(void)
{
    if (worker_is_armed)
        ring(&workers[0]);
    worker_is_armed = false;
}

void worker_rouse_if_needed(void)
{
    if (!progress_is_quiet() || !list_is_empty(&running_tasks))
        worker_rouse();
}

static enum visit look(struct worker *worker)
{
    bool may_arm = worker->number == 0 && job.settings.worker_wakeup == WAKEUP_EVENT;

    worker->looks++;
    if (!lock_try())
        return VISIT_NOT_NEEDED;
    chores.is_delegating = true;
    enum visit visit = progress_visit(may_arm);

    chores.is_delegating = false;
    if (may_arm)
        worker_is_armed = visit == VISIT_ARMED;
    else
        progress_thread_take_over();
    counter_add(COUNTER_WORKER_VISITS, 1);
    counter_add(COUNTER_WORKER_WAKEUPS, worker->uncounted_wakeups);
    worker->uncounted_wakeups = 0;
    lock_release();
    worker->is_on_call = visit == VISIT_ON_CALL;
    worker->useful_looks += visit == VISIT_MOVED;
    return visit;
}

/* Returns whether something has woken it. */
static bool doze(struct worker *worker, uint64_t nanoseconds, bool on_ifaces)
{
    struct timespec timeout = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    struct pollfd sources[1 + IFACES_MAX] = {{worker->bell, POLLIN}};
    nfds_t count = 1;
    eventfd_t rings;

    for (size_t i = 0; on_ifaces && i < job.iface_count; i++)
        sources[count++] = (struct pollfd){job.ifaces[i]->descriptor, POLLIN};
    int ready = ppoll(sources, count, &timeout, NULL);

    if (sources[0].revents)
        eventfd_read(worker->bell, &rings);
    worker->uncounted_wakeups += ready > (sources[0].revents != 0);
    return ready != 0;
}

static void spin(enum visit visit)
{
    uint64_t end = visit == VISIT_NOT_NEEDED ? clock_now() + POLLING_RETREAT : 0;

    do
        sched_yield();
    while (end && clock_now() < end);
}

static void rest(struct worker *worker, enum visit visit)
{
    uint64_t interval = (uint64_t)job.settings.worker_interval * MICROSECOND;
    uint64_t timeout = (uint64_t)job.settings.worker_timeout * MICROSECOND;
    bool shares_core = progress_thread_cpu(worker->number) < 0;
    bool has_slept_briefly = worker->has_slept_briefly;

    worker->has_slept_briefly = false;
    if (visit == VISIT_MOVED) {
        worker->nap = interval;
    } else if (job.settings.worker_wakeup == WAKEUP_POLL) {
        spin(visit);
    } else if (job.settings.worker_wakeup == WAKEUP_SLEEP) {
        doze(worker, interval, false);
    } else if (worker->number > 0) {
        doze(worker, timeout, false);
    } else if (worker->is_on_call) {
        worker->nap = interval;
        if (shares_core)
            doze(worker, min_size(interval, NAP_ON_CALL), false);
        else
            spin(visit);
    } else if (visit == VISIT_ARMED) {
        worker->nap = interval;
        worker->has_slept_briefly = !doze(worker, has_slept_briefly ? timeout : interval, true);
    } else {
        bool is_woken = doze(worker, worker->nap = max_size(worker->nap, interval), false);

        worker->nap = shares_core && !is_woken ? min_size(2 * worker->nap, LONGEST_NAP) : interval;
    }
}

static size_t drain_bundle(struct worker *worker)
{
    size_t count = chores_run_bundle(worker->number);

    worker->bundles += count > 0;
    worker->chores += count;
    if (count && job.settings.worker_debug)
        log_detail(0, "worker %zu has run a bundle of %zu copies", worker->number, count);
    return count;
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    prctl(PR_SET_NAME, "qmp-worker");
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
    while (atomic_load_explicit(&is_running, memory_order_relaxed)) {
        bool has_copied = drain_bundle(worker) > 0;
        enum visit visit = worker->number == 0 || has_copied ? look(worker) : VISIT_IN_VAIN;

        rest(worker, has_copied ? VISIT_MOVED : visit);
    }
    if (job.settings.worker_debug)
        log_detail(0,
                   "worker %zu ends: %" PRIu64 " looks, %" PRIu64 " of them useful; %" PRIu64
                   " copies in %" PRIu64 " bundles",
                   worker->number, worker->looks, worker->useful_looks, worker->chores,
                   worker->bundles);
    return NULL;
}

static int start(struct worker *worker)
{
    unsigned held = standard_streams_hold();

    worker->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    standard_streams_release(held);
    if (worker->bell < 0)
        return errno;
    int error = thread_start(&worker->thread, work, worker);

    if (error)
        close(worker->bell);
    return error;
}

bool progress_threads_start(size_t count, struct errmsg *err)
{
    int error = 0;

    if (!count)
        return true;
    lock_require();
    atomic_store_explicit(&is_running, true, memory_order_relaxed);
    chores_open(count, on_chore);
    lock_acquire();
    while (worker_count < count && !error) {
        workers[worker_count] = (struct worker){.number = worker_count, .cpu = -1};
        error = start(&workers[worker_count]);
        worker_count += !error;
    }
    atomic_store_explicit(&is_running, !error, memory_order_relaxed);
    lock_release();
    return !error || errmsg_set(err, "cannot start a worker thread: %s", strerror(error));
}

bool progress_thread_bind(size_t number, int cpu, const cpu_set_t *otherwise)
{
    struct worker *worker = &workers[number];
    cpu_set_t one;

    CPU_ZERO(&one);
    if (cpu >= 0)
        CPU_SET((size_t)cpu, &one);
    bool is_bound =
        number < worker_count &&
        pthread_setaffinity_np(worker->thread, sizeof one, cpu < 0 ? otherwise : &one) == 0;

    atomic_store_explicit(&worker->cpu, is_bound ? cpu : -1, memory_order_relaxed);
    const char *method = wakeup_choices[job.settings.worker_wakeup];
    int level = job.settings.worker_debug ? 0 : 2;

    if (progress_thread_cpu(number) < 0)
        log_detail(level, "worker %zu wakes by %s, and shares the program's cores", number, method);
    else
        log_detail(level, "worker %zu wakes by %s, on hardware thread %d", number, method, cpu);
    return is_bound;
}

int progress_thread_cpu(size_t number)
{
    return atomic_load_explicit(&workers[number].cpu, memory_order_relaxed);
}

void progress_threads_stop(void)
{
    atomic_store_explicit(&is_running, false, memory_order_relaxed);
    for (size_t i = 0; i < worker_count; i++)
        ring(&workers[i]);
    for (size_t i = 0; i < worker_count; i++)
        pthread_join(workers[i].thread, NULL);
    while (worker_count)
        close(workers[--worker_count].bell);
    worker_is_armed = false;
}
