/* Init, finalize and abort. */
#include "api/api.h"

#include "coll/coll.h"
#include "diag/check.h"
#include "diag/stats.h"
#include "init/init.h"
#include "mem/allocator.h"
#include "rte/rte.h"
#include "sys/descriptor.h"
#include "thread/policy.h"

#include <pthread.h>

static void enter_forked_child(void)
{
    if (api_phase() == PHASE_RUNNING)
        job_disown();
    api_set_phase(PHASE_FORKED);
    rte_disown();
}

static QMP_status_t check_init(const char *call, QMP_thread_level_t required)
{
    static bool has_tried;

    if (has_tried)
        return usage_error(call, QMP_INVALID_OP, "a process can call it only once");
    if ((unsigned)required > QMP_THREAD_MULTIPLE)
        return usage_error(call, QMP_INVALID_ARG, "there is no thread level %d", (int)required);
    has_tried = true;
    return QMP_SUCCESS;
}

static QMP_status_t init(const char *call, int *argc, char ***argv, QMP_thread_level_t required)
{
    struct errmsg err;

    fatal_set_handler(end_failed_job);
    if (!job_open((int)required, process_environment, &err))
        return usage_error(call, QMP_INITSVC_ERR, "%s", err.text);
    int words = argc && argv && *argv ? *argc : 0;

    if (!flags_read(&api.flags, words, words ? *argv : NULL, &err) ||
        !flags_fit(&api.flags, job.size, &err))
        return usage_error(call, QMP_INVALID_ARG, "%s", err.text);
    if (words > 0)
        *argc = flags_remove(words, *argv);
    create_first_comms();
    if (!allocator_handles_forks() || pthread_atfork(NULL, NULL, enter_forked_child) != 0)
        fatal(QMP_NOMEM_ERR, "out of memory in %s", call);
    lock.is_needed = job.has_threads;
    api_is_only_thread = required <= QMP_THREAD_FUNNELED;
    if (!threads_start(&err))
        return usage_error(call, QMP_INITSVC_ERR, "%s", err.text);
    if (job.has_network && !api.skips_first_barrier) {
        api_enter_wait(call);
        coll_meet(api.everyone);
        api_leave();
    }
    api_set_phase(PHASE_RUNNING);
    return QMP_SUCCESS;
}

QMP_status_t PQMP_init_msg_passing(int *argc, char ***argv, QMP_thread_level_t required,
                                   QMP_thread_level_t *provided)
{
    QMP_status_t status = check_init(CALL, required);

    if (status)
        return status;
    unsigned held = standard_streams_hold();

    status = init(CALL, argc, argv, required);
    for (size_t i = 0; i < job.iface_count; i++)
        if (job.ifaces[i]->transport->opens_descriptors_later)
            held = 0;
    standard_streams_release(held);
    if (!status && provided)
        *provided = required;
    return status;
}
EXPORT(init_msg_passing);

ENTRY_POINT(QMP_bool_t, is_initialized, (void), api_phase() == PHASE_RUNNING);

void PQMP_finalize_msg_passing(void)
{
    /* Error functions and exit handlers call it without knowing better. */
    if (api_phase() > PHASE_RUNNING || check_running(CALL))
        return;
    api_enter_wait(CALL);
    if (job.settings.check)
        check_report_leaks();
    job_drain(api.everyone);
    stats_end_wait();
    job_close();
    api_set_phase(PHASE_AFTER_FINALIZE);
    api_leave();
}
EXPORT(finalize_msg_passing);

/* A program that exits without finalizing takes apart the libraries that its threads are using. */
__attribute__((destructor)) static void stop_threads_at_exit(void)
{
    if (api_phase() == PHASE_RUNNING)
        progress_threads_stop();
}

void PQMP_abort(int code)
{
    log_error("abort with code %d", code);
    rte_abort(code);
}
EXPORT(abort);

void PQMP_abort_string(int code, const char *message)
{
    log_error("abort with code %d: %s", code, message ? message : "no reason given");
    rte_abort(code);
}
EXPORT(abort_string);
