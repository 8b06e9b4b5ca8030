#include "thread/policy.h"

#include "job/lock.h"
#include "thread/progress_thread.h"
#include "wireup/host.h"
#include "wireup/iface.h"

#include <pthread.h>
#include <qmp.h>
#include <stdlib.h>
#include <unistd.h>

struct thread_policy thread_policy;

/* Without OMP_NUM_THREADS, a program that has threads starts one on every hardware thread. */
static size_t guess_program_threads(int thread_level, environment_lookup lookup)
{
    const char *levels = lookup("OMP_NUM_THREADS");
    char outermost[32];
    int64_t threads;

    if (levels && parse_next_item(&levels, ",", outermost, sizeof outermost) &&
        parse_integer(outermost, &threads) && threads > 0)
        return min_size((size_t)threads, CPU_SETSIZE);
    return thread_level == QMP_THREAD_SINGLE ? 1 : CPU_SETSIZE;
}

/* Spares most jobs the look at the other ranks' process info. */
static bool is_surely_full(void)
{
    size_t nearby;

    if ((size_t)CPU_COUNT(host_binding()) <= thread_policy.program_threads)
        return true;
    free(rte_nearby_ranks(&nearby));
    return nearby * thread_policy.program_threads >= (size_t)sysconf(_SC_NPROCESSORS_CONF);
}

bool thread_policy_init(int thread_level, environment_lookup lookup, struct errmsg *err)
{
    thread_policy.program_threads = guess_program_threads(thread_level, lookup);
    if (!is_surely_full()) {
        const struct host_ranks *here = host_ranks(err);

        if (!here)
            return false;
        thread_policy.spare_threads =
            count_spare_threads(&here->local_ranks, thread_policy.program_threads);
    }
    /* A program that calls MPI may wait there for a peer that waits for our messages. */
    if (job.settings.workers == SETTING_AUTO)
        thread_policy.count =
            (thread_policy.spare_threads && job.size > 1) || rte_carries_messages();
    else
        thread_policy.count = (size_t)job.settings.workers;
    return true;
}

/* -1 leaves a thread wherever the rank may run. */
static int cpu_for(size_t thread)
{
    const char *port = ifaces_home_port();
    struct errmsg ignored;

    if (job.settings.worker_cpu != SETTING_AUTO)
        return (int)job.settings.worker_cpu + (int)thread;
    if (thread >= thread_policy.spare_threads)
        return -1;
    const struct hw_topo *topo = host_topo(port ? WITH_DEVICES : CORES_AND_MEMORY);
    const struct host_ranks *here = host_ranks(&ignored);

    if (!topo || !here)
        return -1;
    return choose_thread_cpu(topo, &here->local_ranks, thread_policy.program_threads,
                             port ? hw_topo_find(topo, RESOURCE_ADAPTER, port) : NULL, thread);
}

bool threads_bind(struct errmsg *err)
{
    for (size_t thread = 0; thread < thread_policy.count; thread++) {
        int cpu = cpu_for(thread);

        if (!progress_thread_bind(thread, cpu, host_binding()) &&
            job.settings.worker_cpu != SETTING_AUTO)
            return errmsg_set(err,
                              "QMP_WORKER_CPU puts a progress thread on hardware thread %d, which "
                              "this rank may not use",
                              cpu);
    }
    return true;
}

static bool start(size_t count, struct errmsg *err)
{
    bool is_started = progress_threads_start(count, err);

    lock_acquire();
    thread_policy.count = count;
    is_started = is_started && threads_bind(err);
    if (!is_started) {
        progress_threads_stop();
        thread_policy.count = 0;
    }
    lock_release();
    return is_started;
}

bool threads_start(struct errmsg *err)
{
    size_t count = thread_policy.count;

    for (size_t i = 0; i < job.iface_count && !count; i++)
        count = job.ifaces[i]->transport->needs_thread;
    return start(count, err);
}

bool threads_start_for_streams(struct errmsg *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&mutex);
    bool is_started = thread_policy.count || start(1, err);

    pthread_mutex_unlock(&mutex);
    return is_started;
}
