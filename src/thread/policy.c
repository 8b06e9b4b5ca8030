#include "thread/policy.h"

#include "device/memory.h"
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

/* One of the rank's hardware threads on each of its cores. */
static cpu_set_t one_thread_per_core(const struct hw_topo *topo)
{
    const struct resource_list *cores = &topo->kinds[RESOURCE_CORE];
    cpu_set_t threads;

    CPU_ZERO(&threads);
    for (const struct resource *core = cores->items; core < cores->items + cores->count; core++) {
        for (size_t cpu = 0; core->is_nearest && cpu < CPU_SETSIZE; cpu++) {
            if (CPU_ISSET(cpu, &core->threads) && CPU_ISSET(cpu, &topo->binding)) {
                CPU_SET(cpu, &threads);
                break;
            }
        }
    }
    return threads;
}

/* A program's threads take a core each before they share any. Only hwloc tells cores apart. */
static size_t count_spare_cores(void)
{
    const struct hw_topo *topo = thread_policy.spare_threads ? host_topo(CORES_AND_MEMORY) : NULL;

    if (!topo || topo->no_layout_reason.text[0])
        return 0;
    cpu_set_t cores = one_thread_per_core(topo);
    size_t share = (thread_policy.program_threads + thread_policy.spare_threads) *
                   (size_t)CPU_COUNT(&cores) / (size_t)CPU_COUNT(host_binding());

    return share - min_size(share, thread_policy.program_threads);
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
        thread_policy.spare_cores = count_spare_cores();
        thread_policy.shares_host = here->local_ranks.count > 1;
    }
    /* A program that calls MPI may wait there for a peer that waits for our messages. */
    if (job.settings.workers == SETTING_AUTO)
        thread_policy.count = (thread_policy.spare_cores && job.size > 1) || rte_carries_messages();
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
    struct hw_topo allowed = *topo;

    /* A core of its own matters more than one near the adapter. */
    if (thread_policy.count <= thread_policy.spare_cores)
        allowed.binding = one_thread_per_core(topo);
    return choose_thread_cpu(&allowed, &here->local_ranks, thread_policy.program_threads,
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

/*
 * An adapter that finishes puts by itself overlaps them with no thread, unless a GPU's are staged.
 * Only the transport of such an adapter has `ping`, which times the linger that goes with it.
 */
static bool has_work_for_a_thread(void)
{
    if (!job.has_network || rte_carries_messages() || (gpus && gpus->is_in_use()))
        return true;
    for (size_t i = 1; i < job.iface_count; i++) {
        const struct iface *iface = job.ifaces[i];

        if (iface->transport->map ? thread_policy.shares_host : !iface->transport->ping)
            return true;
    }
    return false;
}

bool threads_start(struct errmsg *err)
{
    bool is_wanted =
        job.settings.workers != SETTING_AUTO || (thread_policy.count && has_work_for_a_thread());
    size_t count = is_wanted ? thread_policy.count : 0;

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
