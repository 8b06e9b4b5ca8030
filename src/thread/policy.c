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

struct staff staff;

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

    if ((size_t)CPU_COUNT(host_binding()) <= staff.program_threads)
        return true;
    free(rte_nearby_ranks(&nearby));
    return nearby * staff.program_threads >= (size_t)sysconf(_SC_NPROCESSORS_CONF);
}

bool staff_plan(int thread_level, environment_lookup lookup, struct fault *fault)
{
    staff.program_threads = guess_program_threads(thread_level, lookup);
    if (!is_plainly_full()) {
        const struct host_ranks *here = host_ranks(fault);

        if (!here)
            return false;
        staff.spare_threads = count_spare_threads(&here->household, staff.program_threads);
    }
    /* A program that calls MPI may wait there for a peer that waits for our messages. */
    if (job.settings.workers == SETTING_AUTO)
        staff.workers = (staff.spare_threads && job.size > 1) || rte_carries_messages();
    else
        staff.workers = (size_t)job.settings.workers;
    return true;
}

/* The first call on a stream starts one. */
bool staff_may_sleep(const struct transport *transport)
{
    return job.settings.worker_wakeup == WAKEUP_EVENT &&
           (staff.workers || transport->needs_worker || gpus);
}

/* -1 leaves a worker wherever the rank may run. */
static int cpu_for(size_t worker)
{
    const char *port = endpoints_home_port();
    struct fault ignored;

    if (job.settings.worker_cpu != SETTING_AUTO)
        return (int)job.settings.worker_cpu + (int)worker;
    if (worker >= staff.spare_threads)
        return -1;
    const struct view *view = host_view(port ? WITH_DEVICES : CORES_AND_MEMORY);
    const struct host_ranks *here = host_ranks(&ignored);

    if (!view || !here)
        return -1;
    return choose_worker_cpu(view, &here->household, staff.program_threads,
                             port ? view_find(view, RESOURCE_ADAPTER, port) : NULL, worker);
}

bool staff_place(struct fault *fault)
{
    for (size_t worker = 0; worker < staff.workers; worker++) {
        int cpu = cpu_for(worker);

        if (!worker_bind(worker, cpu, host_binding()) && job.settings.worker_cpu != SETTING_AUTO)
            return fault_set(
                fault,
                "QMP_WORKER_CPU puts a worker on hardware thread %d, which this rank may not use",
                cpu);
    }
    return true;
}

static bool hire(size_t workers, struct fault *fault)
{
    bool is_staffed = workers_start(workers, fault);

    lock_acquire();
    staff.workers = workers;
    is_staffed = is_staffed && staff_place(fault);
    if (!is_staffed) {
        workers_stop();
        staff.workers = 0;
    }
    lock_release();
    return is_staffed;
}

bool staff_hire(struct fault *fault)
{
    size_t workers = staff.workers;

    for (size_t i = 0; i < job.endpoint_count && !workers; i++)
        workers = job.endpoints[i]->transport->needs_worker;
    return hire(workers, fault);
}

bool staff_ensure_worker(struct fault *fault)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&mutex);
    bool is_staffed = staff.workers || hire(1, fault);

    pthread_mutex_unlock(&mutex);
    return is_staffed;
}
