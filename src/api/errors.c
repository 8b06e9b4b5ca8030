#include "api/api.h"

#include "base/log.h"
#include "rte/rte.h"

#include <stdlib.h>

/* Release and acquire, so that the function sees what the program has set up for it. */
static _Atomic(QMP_errfuncptr_t) error_function;
static _Atomic(QMP_status_t) last_error; /* relaxed: it stands alone */

static QMP_errfuncptr_t current_function(void)
{
    return atomic_load_explicit(&error_function, memory_order_acquire);
}

static void note_error(QMP_status_t status)
{
    atomic_store_explicit(&last_error, status, memory_order_relaxed);
}

QMP_status_t api_error(enum error_kind kind, const char *call, QMP_status_t status,
                       const char *format, ...)
{
    QMP_errfuncptr_t function = current_function();
    char cause[1024];
    va_list values;

    if (kind != ERROR_OF_HANDLE)
        note_error(status);
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    log_error("%s: %s", call, cause);
    if (api_phase() == PHASE_FAILED || (!function && kind != ERROR_SOFT))
        rte_abort(EXIT_FAILURE);
    if (function)
        function((int)status);
    return status;
}

void wrong_phase_error(const char *call)
{
    static const char *const when[] = {
        [PHASE_BEFORE_INIT] = "before QMP_init_msg_passing",
        [PHASE_RUNNING] = "while the job was starting",
        [PHASE_AFTER_FINALIZE] = "after QMP_finalize_msg_passing",
        [PHASE_FAILED] = "after the job had failed",
        [PHASE_FORKED] = "in a forked child, which is not part of the job",
    };

    usage_error(call, QMP_NOT_INITED, "called %s", when[api_phase()]);
}

void end_failed_job(int status)
{
    QMP_errfuncptr_t function = current_function();

    api_set_phase(PHASE_FAILED);
    note_error((QMP_status_t)status);
    if (function)
        function(status);
    rte_abort(EXIT_FAILURE);
}

QMP_status_t last_general_error(void)
{
    return atomic_load_explicit(&last_error, memory_order_relaxed);
}

ENTRY_POINT(QMP_errfuncptr_t, set_error_function, (QMP_errfuncptr_t function),
            atomic_exchange_explicit(&error_function, function, memory_order_acq_rel));

const char *status_in_words(QMP_status_t status)
{
#define WORDS(status) [(status)-QMP_ERROR]
    static const char *const words[] = {
        WORDS(QMP_ERROR) = "the operation failed",
        WORDS(QMP_NOT_INITED) = "QMP is not initialised",
        WORDS(QMP_RTENV_ERR) = "the launcher or the environment is not usable",
        WORDS(QMP_CPUINFO_ERR) = "no information on the processors",
        WORDS(QMP_NODEINFO_ERR) = "no information on the node",
        WORDS(QMP_NOMEM_ERR) = "out of memory",
        WORDS(QMP_MEMSIZE_ERR) = "a message does not fit its receive",
        WORDS(QMP_HOSTNAME_ERR) = "the host's name is not known",
        WORDS(QMP_INITSVC_ERR) = "the job could not be started",
        WORDS(QMP_TOPOLOGY_EXISTS) = "a topology has been declared already",
        WORDS(QMP_CH_TIMEOUT) = "a peer or the link to it is dead",
        WORDS(QMP_NOTSUPPORTED) = "not supported",
        WORDS(QMP_SVC_BUSY) = "the service is busy",
        WORDS(QMP_BAD_MESSAGE) = "a peer has sent something unexpected",
        WORDS(QMP_INVALID_ARG) = "an argument is not valid",
        WORDS(QMP_INVALID_TOPOLOGY) = "the topology is missing or not valid",
        WORDS(QMP_NONEIGHBOR_INFO) = "no information on the neighbour",
        WORDS(QMP_MEMSIZE_TOOBIG) = "a size is too large",
        WORDS(QMP_BAD_MEMORY) = "the memory is not usable",
        WORDS(QMP_NO_PORTS) = "no transport reaches the peer",
        WORDS(QMP_NODE_OUTRANGE) = "a node number is out of range",
        WORDS(QMP_CHDEF_ERR) = "a channel is wrongly declared",
        WORDS(QMP_MEMUSED_ERR) = "the memory is in use",
        WORDS(QMP_INVALID_OP) = "the operation is not allowed now",
        WORDS(QMP_TIMEOUT) = "the operation has timed out",
    };
#undef WORDS

    if (status == QMP_SUCCESS)
        return "success";
    return status >= QMP_ERROR && status < QMP_MAX_STATUS ? words[status - QMP_ERROR]
                                                          : "an unknown status";
}

ENTRY_POINT(const char *, error_string, (QMP_status_t status), status_in_words(status));
