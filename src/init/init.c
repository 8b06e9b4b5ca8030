#include "job/job.h"

#include "accel/ipc_cache.h"
#include "diag/stats.h"
#include "handle/handle.h"
#include "job/lock.h"
#include "match/budget.h"
#include "match/comm.h"
#include "mem/segment.h"
#include "progress/watchdog.h"
#include "proto/rndv_rdma.h"
#include "rte/rte.h"
#include "thread/policy.h"
#include "thread/progress_thread.h"
#include "wireup/host.h"
#include "wireup/iface.h"
#include "wireup/proc_info.h"
#include "wireup/route.h"

#include <qmp.h>
#include <unistd.h>

struct job job;

static bool load_settings(environment_lookup lookup, struct errmsg *err)
{
    if (!settings_load(&job.settings, lookup, job.rank, job.size, err))
        return false;
    settings_check_names(&job.settings, environ);
    log_force_verbosity((int)job.settings.verbose);
    /* Device memory is summed while it is on the host. */
    if (job.settings.checksum) {
        job.trailer_bytes = sizeof(uint32_t);
        job.settings.gpu_direct = job.settings.gpu_ipc = false;
    }
    /* At once, since it may be why the start fails. Other ranks wait to learn who is the first. */
    if (job.rank == 0 && job.settings.misspellings.text[0])
        log_warning("%s", job.settings.misspellings.text);
    return true;
}

bool job_open(const struct transport_set *transports, int thread_level, environment_lookup lookup,
              struct errmsg *err)
{
    gpus = transports->gpus;
    job.has_threads = thread_level == QMP_THREAD_MULTIPLE;
    rte_expect_threads(thread_level);
    if (!rte_open(lookup, &job.rank, &job.size, err))
        return false;
    log_identify(job.rank, job.size);
    rte_watch_fences(vigil_keep_in_fence);
    if (!load_settings(lookup, err) || !ledger_open(err) ||
        !proc_info_publish(host_take_binding(), err) ||
        !thread_policy_init(thread_level, lookup, err))
        return false;
    job.is_watched = job.trailer_bytes || ledger_is_on;
    if (!ifaces_open(transports, err) || !peers_open(err)) {
        ifaces_close();
        return false;
    }
    exposures_open();
    budget_open();
    host_place_pool();
    if (job.rank == 0)
        log_detail(1, "%d ranks, started through %s", job.size, rte_name());
    return true;
}

static void meet_all_ranks(void)
{
    struct errmsg err;

    if (!rte_fence(&err))
        fatal(QMP_RTENV_ERR, "cannot end the job in order: %s", err.text);
}

void job_close(void)
{
    /* A peer may still lack our last packet, which its transport holds back until it is polled. */
    if (job.needs_threads) {
        progress_only_transports();
        worker_rouse();
        lock_release();
        meet_all_ranks();
        lock_acquire();
    }
    progress_threads_stop();
    imports_close();
    meet_all_ranks();
    ledger_close();
    /* Links first: no adapter may be working on memory whose registration goes away. */
    for (size_t i = 0; i < job.iface_count; i++)
        job.ifaces[i]->transport->disconnect(job.ifaces[i]);
    handles_close();
    exports_close();
    comms_close();
    peers_close();
    regcache_close();
    segments_deregister();
    ifaces_close();
    rte_close();
}

void job_disown(void)
{
    monitor_disown();
    for (size_t i = 0; i < job.iface_count; i++)
        if (job.ifaces[i]->transport->disown)
            job.ifaces[i]->transport->disown(job.ifaces[i]);
}
