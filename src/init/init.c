#include "init/init.h"

#include "accel/accel.h"
#include "accel/gpu_request.h"
#include "bind/graph.h"
#include "bind/mailbox.h"
#include "diag/observer.h"
#include "job/lock.h"
#include "match/budget.h"
#include "match/unexpected.h"
#include "progress/watchdog.h"
#include "proto/rndv_buffer.h"
#include "proto/rndv_rdma.h"
#include "thread/policy.h"
#include "thread/progress_thread.h"
#include "wireup/host.h"
#include "wireup/proc_info.h"

#include <qmp.h>
#include <unistd.h>

static bool load_settings(environment_lookup lookup, struct errmsg *err)
{
    if (!settings_load(&job.settings, lookup, job.rank, job.size, err))
        return false;
    settings_check_names(&job.settings, environ);
    log_force_verbosity((int)job.settings.verbose);
    /* Device memory is summed while it is on the host. */
    if (job.settings.checksum)
        job.settings.gpu_direct = job.settings.gpu_ipc = false;
    /* At once, since it may be why the start fails. Other ranks wait to learn who is the first. */
    if (job.rank == 0 && job.settings.misspellings.text[0])
        log_warning("%s", job.settings.misspellings.text);
    return true;
}

bool job_open(int thread_level, environment_lookup lookup, struct errmsg *err)
{
    gpus = built_transports.gpus;
    progress_handlers = all_handlers;
    job.has_threads = thread_level == QMP_THREAD_MULTIPLE;
    rte_expect_threads(thread_level);
    if (!rte_open(lookup, &job.rank, &job.size, err))
        return false;
    log_identify(job.rank, job.size);
    rte_fence_watchdog = watchdog_tick_in_fence;
    if (!load_settings(lookup, err) || !observer_open(err) ||
        !proc_info_publish(host_take_binding(), err) || !watchdog_find_neighbours(err) ||
        !thread_policy_init(thread_level, lookup, err) || !unexpected_open(err))
        return false;
    if (!ifaces_open(&built_transports, thread_policy.count > 0, err) || !peers_open(err)) {
        ifaces_close();
        return false;
    }
    rndv_reg_open();
    budget_open();
    host_place_pool();
    if (job.rank == 0)
        log_detail(1, "%d ranks, started through %s", job.size, rte_name());
    return true;
}

/*
 * No rank starts anything once it is here, so the sum can only fall, and zero is final. It is not
 * zero at once only if the program has left messages running.
 */
void job_drain(struct comm *everyone)
{
    struct reduction count = sum_of_doubles;
    struct {
        double in_flight, balance;
    } total;

    accel_start_all();
    progress(); /* a proxy starts nothing after this */
    job.is_finalizing = true;
    count.coll_op = COLL_FINALIZE;
    do {
        total.in_flight = (double)job.in_flight;
        total.balance = (double)declared_sum_balance;
        progress();
        coll_reduce(everyone, &total, sizeof total, &count);
        if (total.balance != 0)
            fatal(QMP_BAD_MESSAGE, "only some of its nodes have started a declared sum before "
                                   "QMP_finalize_msg_passing");
    } while (total.in_flight > 0);
    accel_finish_all();
}

void job_end_requests(void)
{
    pipelines_close();
    rndv_buffer_close();
    proxy_close();
    graphs_close();
    bindings_close();
    handles_close();
    ipc_cache_close();
    allocations_close();
    comms_close();
    coll_close();
    peers_close();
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
        progress_thread_only_flush();
        lock_release();
        meet_all_ranks();
        lock_acquire();
    }
    progress_threads_stop();
    imports_close();
    meet_all_ranks();
    observer_close();
    /* Connections first: no adapter may be working on memory whose registration goes away. */
    for (size_t i = 0; i < job.iface_count; i++)
        job.ifaces[i]->transport->disconnect(job.ifaces[i]);
    job_end_requests();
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
