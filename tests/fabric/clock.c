#include "clock.h"

#include "costs.h"
#include "fabric.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum {
    LONG_STRETCH_NS = 20000, /* after this long, ask the kernel how much of it was ours */
    BLOCKED_NS = 50000000,   /* a rank that stays away longer is taken to wait, in real time */
    CALIBRATION_NS = 5000000,
    NS_PER_SECOND = 1000000000,
};

enum { SPINS_BEFORE_YIELD = 20000 };

static _Thread_local __attribute__((tls_model("initial-exec"))) bool keeps_time;
static double ns_per_cycle;
static int64_t now, epoch, overhead, off_core, cores;
static uint64_t entered_at;

static int real_clock_gettime(clockid_t id, struct timespec *time)
{
    static int (*real)(clockid_t, struct timespec *);

    if (!real) {
        void *symbol = dlsym(RTLD_NEXT, "clock_gettime");

        memcpy(&real, &symbol, sizeof symbol);
    }
    return real(id, time);
}

static int64_t real_ns(clockid_t id)
{
    struct timespec time;

    real_clock_gettime(id, &time);
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static uint64_t cycles(void)
{
    _mm_lfence();
    uint64_t count = __rdtsc();
    _mm_lfence();
    return count;
}

static int64_t ns_between(uint64_t from, uint64_t to)
{
    return (int64_t)((double)(int64_t)(to - from) * ns_per_cycle);
}

/* Time off the core since the last call. */
static int64_t take_off_core(void)
{
    int64_t before = off_core;

    off_core = real_ns(CLOCK_MONOTONIC) - real_ns(CLOCK_THREAD_CPUTIME_ID);
    return off_core - before;
}

static void stop_clock(void)
{
    struct port *own = &fabric->ports[own_port];

    entered_at = cycles();
    int64_t away = ns_between(own->left_at, entered_at), ours = away - overhead;

    atomic_store_explicit(&own->left_at, 0, memory_order_release);
    if (away > LONG_STRETCH_NS)
        ours -= take_off_core();
    int64_t weighted = (int64_t)((double)ours * parameters.cpu_weight);

    now += later(later(weighted, away - BLOCKED_NS), 0);
    atomic_store_explicit(&own->clock, now, memory_order_release);
}

static int64_t earliest_clock_of(const struct port *port)
{
    int64_t clock = port->clock;
    uint64_t left_at = port->left_at;

    if (!left_at || clock == NEVER)
        return clock;
    return clock + later(ns_between(left_at, __rdtsc()) - BLOCKED_NS, 0);
}

int64_t clock_enter(void)
{
    if (!keeps_time)
        return parameters.is_real_time ? real_ns(CLOCK_MONOTONIC) : now;
    stop_clock();
    int count = fabric->port_count;
    /* Nothing that a rank posts has an effect sooner than this. */
    int64_t lookahead = count > cores ? POST_NS + DOORBELL_NS : 0;
    bool yielded = false;

    for (int i = 0; i < count; i++)
        for (unsigned spins = 0; earliest_clock_of(&fabric->ports[i]) < now - lookahead; spins++)
            if (count > cores || spins > SPINS_BEFORE_YIELD)
                yielded = !sched_yield();
    if (yielded)
        take_off_core();
    return now;
}

void clock_leave(int64_t cost)
{
    struct port *own = &fabric->ports[own_port];

    if (!keeps_time)
        return;
    if (ns_between(entered_at, __rdtsc()) > LONG_STRETCH_NS)
        take_off_core();
    now += cost;
    /* The exchange also drains the model's own stores, which the rank should not pay for. */
    atomic_exchange(&own->clock, now);
    atomic_exchange(&own->left_at, __rdtsc());
    atomic_store_explicit(&own->left_at, cycles(), memory_order_relaxed);
}

void clock_calibrate(void)
{
    if (parameters.is_real_time)
        return;
    int64_t start = real_ns(CLOCK_MONOTONIC), end;
    uint64_t first = cycles();

    while ((end = real_ns(CLOCK_MONOTONIC)) < start + CALIBRATION_NS)
        ;
    ns_per_cycle = (double)(end - start) / (double)(cycles() - first);
    cores = get_nprocs();
    overhead = NEVER;
    for (int i = 0; i < 1000; i++) {
        uint64_t from = cycles();
        int64_t gap = ns_between(from, cycles());

        overhead = gap < overhead ? gap : overhead;
    }
}

void clock_abandon(void)
{
    keeps_time = false;
}

void clock_start(int64_t time)
{
    if (parameters.is_real_time)
        return;
    now = time;
    epoch = real_ns(CLOCK_MONOTONIC) - now;
    keeps_time = true;
    /* A child shares the port, and would move its parent's clock. */
    pthread_atfork(NULL, NULL, clock_abandon);
    clock_leave(0);
}

/* ---- In the place of the C library's functions ---- */

int clock_gettime(clockid_t id, struct timespec *tp)
{
    if (!keeps_time || id != CLOCK_MONOTONIC)
        return real_clock_gettime(id, tp);
    stop_clock();
    *tp = (struct timespec){(epoch + now) / NS_PER_SECOND, (epoch + now) % NS_PER_SECOND};
    clock_leave(CLOCK_READ_NS);
    return 0;
}

/* The other ranks go on to the end of the sleep at once, so no signal can cut it short. */
static void sleep_virtually(struct timespec left)
{
    stop_clock();
    now += left.tv_sec * NS_PER_SECOND + left.tv_nsec;
    fabric->ports[own_port].clock = now;
    while (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR)
        ;
    clock_leave(0);
}

int nanosleep(const struct timespec *requested_time, struct timespec *remaining)
{
    if (keeps_time) {
        sleep_virtually(*requested_time);
        return 0;
    }
    int error = clock_nanosleep(CLOCK_MONOTONIC, 0, requested_time, remaining);

    if (error)
        errno = error;
    return error ? -1 : 0;
}

/* The C library's own does not call the function above. */
int usleep(useconds_t useconds)
{
    return nanosleep(&(struct timespec){useconds / 1000000, useconds % 1000000 * 1000L}, NULL);
}
