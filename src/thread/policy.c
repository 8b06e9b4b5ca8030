#include "thread/policy.h"

#include "accel/memory.h"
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

/* Spares most jobs the look at the other ranks' cards. */
static bool is_plainly_full(void)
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
    if (!is_plainly_full()) {
        const struct host_ranks *here = host_ranks(err);

        if (!here)
            return false;
        thread_policy.spare_threads =
            count_spare_threads(&here->local_ranks, thread_policy.program_threads);
    }
    /* A program that calls MPI may wait there for a peer that waits for our messages. */
    if (job.settings.workers == SETTING_AUTO)
        thread_policy.workers =
            (thread_policy.spare_threads && job.size > 1) || rte_carries_messages();
    else
        thread_policy.workers = (size_t)job.settings.workers;
    return true;
}

/* The first call on a stream starts one. */
bool staff_may_sleep(const struct transport *transport)
{
    return job.settings.worker_wakeup == WAKEUP_EVENT &&
           (thread_policy.workers || transport->needs_thread || gpus);
}

/* -1 leaves a worker wherever the rank may run. */
static int cpu_for(size_t worker)
{
    const char *port = ifaces_home_port();
    struct errmsg ignored;

    if (job.settings.worker_cpu != SETTING_AUTO)
        return (int)job.settings.worker_cpu + (int)worker;
    if (worker >= thread_policy.spare_threads)
        return -1;
    const struct hw_topo *hw_topo = host_view(port ? WITH_DEVICES : CORES_AND_MEMORY);
    const struct host_ranks *here = host_ranks(&ignored);

    if (!hw_topo || !here)
        return -1;
    return choose_thread_cpu(hw_topo, &here->local_ranks, thread_policy.program_threads,
                             port ? hw_topo_find(hw_topo, RESOURCE_ADAPTER, port) : NULL, worker);
}

bool threads_bind(struct errmsg *err)
{
    for (size_t worker = 0; worker < thread_policy.workers; worker++) {
        int cpu = cpu_for(worker);

        if (!progress_thread_bind(worker, cpu, host_binding()) &&
            job.settings.worker_cpu != SETTING_AUTO)
            return errmsg_set(
                err,
                "QMP_WORKER_CPU puts a worker on hardware thread %d, which this rank may not use",
                cpu);
    }
    return true;
}

static bool hire(size_t workers, struct errmsg *err)
{
    bool is_staffed = progress_threads_start(workers, err);

    lock_acquire();
    thread_policy.workers = workers;
    is_staffed = is_staffed && threads_bind(err);
    if (!is_staffed) {
        progress_threads_stop();
        thread_policy.workers = 0;
    }
    lock_release();
    return is_staffed;
}

bool threads_start(struct errmsg *err)
{
    size_t workers = thread_policy.workers;

    for (size_t i = 0; i < job.iface_count && !workers; i++)
        workers = job.ifaces[i]->transport->needs_thread;
    return hire(workers, err);
}

bool threads_start_for_streams(struct errmsg *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&mutex);
    bool is_staffed = thread_policy.workers || hire(1, err);

    pthread_mutex_unlock(&mutex);
    return is_staffed;
}
