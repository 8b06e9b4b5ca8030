#include "thread/progress_thread.h"

#include "accel/accel.h"
#include "base/clock.h"
#include "base/counters.h"
#include "job/job.h"
#include "job/lock.h"
#include "progress/progress.h"
#include "progress/watchdog.h"
#include "proto/copy_queue.h"
#include "sys/descriptor.h"
#include "sys/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Each call of a thread that has no core of its own interrupts the program. */
#define SLEEP_MAX (2 * MILLISECOND)
/* Each call of a polling thread takes the lock's cache line from the program. */
#define POLLING_PAUSE (20 * MICROSECOND)
/* On a shared core, a thread that sleeps gets its turn sooner than one that yields. */
#define SLEEP_FOR_GPU (20 * MICROSECOND)

enum { PASSES_PER_CALL = 256 };

enum outcome {
    OUTCOME_NOT_NEEDED, /* the program is making progress, or has just been */
    OUTCOME_MOVED,
    OUTCOME_NOTHING,
    OUTCOME_POLL_GPU, /* a GPU may be done, or a stream be ready, at any moment */
    OUTCOME_ARMED,    /* nothing, and the interfaces' descriptors will announce the next work */
};

struct progress_thread {
    pthread_t thread;
    size_t number;
    int eventfd;
    atomic_int cpu; /* relaxed: it only tunes the sleeps */
    uint64_t sleep_time;
    size_t iface_count;     /* as of its last call, since it sleeps without the lock */
    bool waits_for_gpu;     /* likewise */
    bool has_slept_briefly; /* since it armed the interfaces */
    uint64_t uncounted_wakeups;
    uint64_t calls, useful_calls, batches, copies;
};

static struct progress_thread threads[WORKERS_MAX];
static size_t thread_count;
static atomic_bool is_running; /* relaxed: the join orders all else */

static bool only_flushes;

bool progress_thread_is_armed;

static void wake(const struct progress_thread *self)
{
    eventfd_write(self->eventfd, 1);
}

/* The queue's owner may be the caller, which is awake. */
static void on_copy(size_t queue)
{
    if (job.settings.worker_wakeup == WAKEUP_EVENT &&
        !pthread_equal(threads[queue].thread, pthread_self()))
        wake(&threads[queue]);
}

void progress_thread_wake(void)
{
    if (job.settings.worker_wakeup == WAKEUP_EVENT)
        wake(&threads[0]);
}

static void disarm(void)
{
    if (progress_thread_is_armed)
        wake(&threads[0]);
    progress_thread_is_armed = false;
}

void progress_thread_wake_if_needed(void)
{
    if (!progress_is_quiet() || !list_is_empty(&running_sums))
        disarm();
}

void progress_thread_only_flush(void)
{
    only_flushes = true;
    disarm();
}

/* What came before an interface was armed is not announced, so one more poll has to follow. */
static bool poll_all(bool arms)
{
    bool heard = false;

    for (size_t i = 0; i < job.iface_count; i++) {
        struct iface *iface = job.ifaces[i];

        if (arms && iface->descriptor >= 0)
            iface->transport->arm(iface);
        heard |= progress_poll_iface(iface);
    }
    return heard;
}

static enum outcome flush_transports(void)
{
    struct event ignored[EVENTS_PER_POLL];

    for (size_t i = 0; i < job.iface_count; i++)
        if (job.ifaces[i]->transport->needs_thread)
            job.ifaces[i]->transport->poll(job.ifaces[i], ignored);
    return OUTCOME_NOTHING;
}

/* Passes for as long as they achieve something, and nobody wants the lock. */
static enum outcome make_progress(bool may_arm)
{
    static unsigned last_turns;
    static int last_short_polls;
    bool was_here = progress_turns != last_turns || hooks.short_polls < last_short_polls;
    unsigned passes = 0;

    last_turns = progress_turns;
    progress_tick(clock_now());
    while (passes < PASSES_PER_CALL && !lock_is_wanted() && progress())
        passes++;
    last_short_polls = hooks.short_polls;
    /* The program may be waiting for a stream that waits for a message. */
    watchdog.has_waited |= accel_is_waiting();
    if (accel_needs_polling())
        return OUTCOME_POLL_GPU;
    /* Arming now would cost the peers of a busy program a system call for each message. */
    if (was_here || lock_is_wanted())
        return OUTCOME_NOT_NEEDED;
    if (passes || poll_all(may_arm))
        return OUTCOME_MOVED;
    return may_arm && progress_is_quiet() ? OUTCOME_ARMED : OUTCOME_NOTHING;
}

static enum outcome call_progress(struct progress_thread *self)
{
    bool may_arm = self->number == 0 && job.settings.worker_wakeup == WAKEUP_EVENT;

    self->calls++;
    if (!lock_try())
        return OUTCOME_NOT_NEEDED;
    copy_queue_is_offloading = true;
    enum outcome outcome = only_flushes ? flush_transports() : make_progress(may_arm);

    copy_queue_is_offloading = false;
    if (may_arm)
        progress_thread_is_armed = outcome == OUTCOME_ARMED;
    else
        progress_thread_take_over();
    counter_add(COUNTER_WORKER_VISITS, 1);
    counter_add(COUNTER_WORKER_WAKEUPS, self->uncounted_wakeups);
    self->uncounted_wakeups = 0;
    self->iface_count = job.iface_count;
    lock_release();
    self->waits_for_gpu = outcome == OUTCOME_POLL_GPU;
    self->useful_calls += outcome == OUTCOME_MOVED;
    return outcome;
}

/* Returns whether something has woken it. */
static bool sleep_for(struct progress_thread *self, uint64_t nanoseconds, bool on_ifaces)
{
    struct timespec timeout = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    struct pollfd sources[1 + IFACES_MAX] = {{self->eventfd, POLLIN}};
    nfds_t count = 1;
    eventfd_t wakeups;

    for (size_t i = 0; on_ifaces && i < self->iface_count; i++)
        sources[count++] = (struct pollfd){job.ifaces[i]->descriptor, POLLIN};
    int ready = ppoll(sources, count, &timeout, NULL);

    if (sources[0].revents)
        eventfd_read(self->eventfd, &wakeups);
    self->uncounted_wakeups += ready > (sources[0].revents != 0);
    return ready != 0;
}

static void spin(enum outcome outcome)
{
    uint64_t end = outcome == OUTCOME_NOT_NEEDED ? clock_now() + POLLING_PAUSE : 0;

    do
        sched_yield();
    while (end && clock_now() < end);
}

static void pause_after(struct progress_thread *self, enum outcome outcome)
{
    uint64_t interval = (uint64_t)job.settings.worker_interval * MICROSECOND;
    uint64_t timeout = (uint64_t)job.settings.worker_timeout * MICROSECOND;
    bool shares_core = progress_thread_cpu(self->number) < 0;
    bool has_slept_briefly = self->has_slept_briefly;

    self->has_slept_briefly = false;
    if (outcome == OUTCOME_MOVED) {
        self->sleep_time = interval;
    } else if (job.settings.worker_wakeup == WAKEUP_POLL) {
        spin(outcome);
    } else if (job.settings.worker_wakeup == WAKEUP_SLEEP) {
        sleep_for(self, interval, false);
    } else if (self->number > 0) {
        sleep_for(self, timeout, false);
    } else if (self->waits_for_gpu) {
        self->sleep_time = interval;
        if (shares_core)
            sleep_for(self, min_size(interval, SLEEP_FOR_GPU), false);
        else
            spin(outcome);
    } else if (outcome == OUTCOME_ARMED) {
        self->sleep_time = interval;
        self->has_slept_briefly = !sleep_for(self, has_slept_briefly ? timeout : interval, true);
    } else {
        bool is_woken =
            sleep_for(self, self->sleep_time = max_size(self->sleep_time, interval), false);

        self->sleep_time =
            shares_core && !is_woken ? min_size(2 * self->sleep_time, SLEEP_MAX) : interval;
    }
}

static size_t run_copies(struct progress_thread *self)
{
    size_t count = copy_queue_run_batch(self->number);

    self->batches += count > 0;
    self->copies += count;
    if (count && job.settings.worker_debug)
        log_detail(0, "progress thread %zu has run a batch of %zu copies", self->number, count);
    return count;
}

static void *work(void *argument)
{
    struct progress_thread *self = argument;

    prctl(PR_SET_NAME, "qmp-worker");
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
    while (atomic_load_explicit(&is_running, memory_order_relaxed)) {
        bool has_copied = run_copies(self) > 0;
        enum outcome outcome =
            self->number == 0 || has_copied ? call_progress(self) : OUTCOME_NOTHING;

        pause_after(self, has_copied ? OUTCOME_MOVED : outcome);
    }
    if (job.settings.worker_debug)
        log_detail(0,
                   "progress thread %zu ends: %" PRIu64 " calls, %" PRIu64
                   " of them useful; %" PRIu64 " copies in %" PRIu64 " batches",
                   self->number, self->calls, self->useful_calls, self->copies, self->batches);
    return NULL;
}

static int start(struct progress_thread *self)
{
    unsigned held = standard_streams_hold();

    self->eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    standard_streams_release(held);
    if (self->eventfd < 0)
        return errno;
    int error = thread_start(&self->thread, work, self);

    if (error)
        close(self->eventfd);
    return error;
}

bool progress_threads_start(size_t count, struct errmsg *err)
{
    int error = 0;

    if (!count)
        return true;
    lock_require();
    atomic_store_explicit(&is_running, true, memory_order_relaxed);
    copy_queues_open(count, on_copy);
    lock_acquire();
    while (thread_count < count && !error) {
        threads[thread_count] = (struct progress_thread){.number = thread_count, .cpu = -1};
        error = start(&threads[thread_count]);
        thread_count += !error;
    }
    atomic_store_explicit(&is_running, !error, memory_order_relaxed);
    lock_release();
    return !error || errmsg_set(err, "cannot start a progress thread: %s", strerror(error));
}

bool progress_thread_bind(size_t number, int cpu, const cpu_set_t *otherwise)
{
    struct progress_thread *self = &threads[number];
    cpu_set_t one;

    CPU_ZERO(&one);
    if (cpu >= 0)
        CPU_SET((size_t)cpu, &one);
    bool is_bound =
        number < thread_count &&
        pthread_setaffinity_np(self->thread, sizeof one, cpu < 0 ? otherwise : &one) == 0;

    atomic_store_explicit(&self->cpu, is_bound ? cpu : -1, memory_order_relaxed);
    const char *method = wakeup_choices[job.settings.worker_wakeup];
    int level = job.settings.worker_debug ? 0 : 2;

    if (progress_thread_cpu(number) < 0)
        log_detail(level, "progress thread %zu wakes by %s, and shares the program's cores", number,
                   method);
    else
        log_detail(level, "progress thread %zu wakes by %s, on hardware thread %d", number, method,
                   cpu);
    return is_bound;
}

int progress_thread_cpu(size_t number)
{
    return atomic_load_explicit(&threads[number].cpu, memory_order_relaxed);
}

void progress_threads_stop(void)
{
    atomic_store_explicit(&is_running, false, memory_order_relaxed);
    for (size_t i = 0; i < thread_count; i++)
        wake(&threads[i]);
    for (size_t i = 0; i < thread_count; i++)
        pthread_join(threads[i].thread, NULL);
    while (thread_count)
        close(threads[--thread_count].eventfd);
    progress_thread_is_armed = false;
}
