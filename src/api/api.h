/*
 * What the entry points share. Each checks its arguments, takes the lock, calls inward, and reports
 * errors only after it has let go of the lock, since the program's error function may call us.
 */
#pragma once

#include "core/comm.h"
#include "core/lock.h"

#pragma GCC visibility push(default)
#include <QMP_profiling.h>
#pragma GCC visibility pop

/*
 * Follows the definition of PQMP_name, and makes QMP_name a weak alias that a tool can replace. The
 * library calls neither.
 */
#define EXPORT(name) \
    extern __typeof__(PQMP_##name) QMP_##name __attribute__((weak, alias("PQMP_" #name)))

/* The name of the entry point, as the program knows it. */
#define CALL (&__func__[1])

enum phase {
    PHASE_BEFORE_INIT,
    PHASE_RUNNING,
    PHASE_AFTER_FINALIZE,
    PHASE_FAILED, /* the error function runs, in the middle of something, before the job ends */
    PHASE_FORKED, /* this is a child of the rank, and shares its files and its adapter */
};

struct api {
    _Atomic(enum phase) phase; /* relaxed: the program orders init and finalize with other calls */
    struct comm *allocated;
    struct comm *default_comm;
};

extern struct api api;

static inline enum phase api_phase(void)
{
    return atomic_load_explicit(&api.phase, memory_order_relaxed);
}

/* Ends the job, unless there is an error function. Both return `status`. */
COLD PRINTF_LIKE(3, 4) QMP_status_t
    misuse(const char *call, QMP_status_t status, const char *format, ...);

/* For what a program can handle. */
COLD PRINTF_LIKE(3, 4) QMP_status_t
    setback(const char *call, QMP_status_t status, const char *format, ...);

/* Misuse that shows in a handle's operation, and is recorded there. */
COLD PRINTF_LIKE(3, 4) QMP_status_t
    misuse_of_handle(const char *call, QMP_status_t status, const char *format, ...);

COLD QMP_status_t misuse_of_phase(const char *call);

/* The handler of `fatal`. */
COLD _Noreturn void end_failed_job(int status);

/* This rank's last error, leaving out those of a handle's operation. */
QMP_status_t last_general_error(void);

const char *status_in_words(QMP_status_t status);

/* Like all the checks, it has reported the misuse by the time that it returns a status. */
static inline QMP_status_t check_running(const char *call)
{
    return likely(api_phase() == PHASE_RUNNING) ? QMP_SUCCESS : misuse_of_phase(call);
}

static inline QMP_status_t check_pointer(const char *call, const void *pointer, const char *name)
{
    if (likely(pointer))
        return QMP_SUCCESS;
    misuse(call, QMP_INVALID_ARG, "%s is NULL", name);
    return QMP_INVALID_ARG;
}

static inline QMP_status_t check_count(const char *call, int count, const char *name)
{
    return likely(count >= 0) ? QMP_SUCCESS
                              : misuse(call, QMP_INVALID_ARG, "%s is negative: %d", name, count);
}

/* An array of `count` items, which may be NULL if there are none. */
static inline QMP_status_t check_array(const char *call, const void *array, const char *name,
                                       int count)
{
    QMP_status_t status = check_count(call, count, "the number of items");

    return status || !count ? status : check_pointer(call, array, name);
}

static inline QMP_status_t check_node(const char *call, const struct comm *comm, int node)
{
    if (likely(node >= 0 && node < comm->size))
        return QMP_SUCCESS;
    return misuse(call, QMP_NODE_OUTRANGE, "there is no node %d: they go from 0 to %d", node,
                  comm->size - 1);
}

static inline QMP_status_t check_comm(const char *call, const struct comm *comm)
{
    (void)comm;
    return check_running(call);
}

static inline QMP_status_t check_topology(const char *call, const struct comm *comm)
{
    QMP_status_t status = check_comm(call, comm);

    if (status || likely(comm->topology.axes))
        return status;
    return misuse(call, QMP_INVALID_TOPOLOGY, "no logical topology has been declared");
}

/* Freeing is always allowed, but does nothing where the library's state is not ours to change. */
static inline bool may_free(void)
{
    return likely(api_phase() <= PHASE_AFTER_FINALIZE);
}

static inline void api_enter(void)
{
    lock_acquire();
}

static inline void api_leave(void)
{
    lock_release();
}
