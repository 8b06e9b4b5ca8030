/*
 * What the entry points share. Each checks its arguments, takes the lock, calls inward, and reports
 * errors only after it has let go of the lock, since the program's error function may call us.
 */
#pragma once

#include "config/flags.h"
#include "job/lock.h"
#include "match/comm.h"
#include "thread/progress_thread.h"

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

/*
 * Defines a function in both its forms: QMP_name, and QMP_comm_name with a communicator in front of
 * the `parameters`. Each returns `result`, in which `on` is the communicator to use.
 */
#define ON_COMM(type, name, parameters, result) \
    BOTH_FORMS(type, name, parameters, (QMP_comm_t comm, WITHOUT_PARENTHESES parameters), result)
#define ON_COMM_ALONE(type, name, result) BOTH_FORMS(type, name, (void), (QMP_comm_t comm), result)

// NOLINTBEGIN(bugprone-macro-parentheses): these are types and lists of parameters
/* Defines QMP_name, which has only one form, and returns `result`. */
#define ENTRY_POINT(type, name, parameters, result) \
    type PQMP_##name parameters                     \
    {                                               \
        return result;                              \
    }                                               \
    EXPORT(name)

#define BOTH_FORMS(type, name, parameters, comm_parameters, result) \
    type PQMP_##name parameters                                     \
    {                                                               \
        struct comm *on = api.default_comm;                         \
        return result;                                              \
    }                                                               \
    type PQMP_comm_##name comm_parameters                           \
    {                                                               \
        struct comm *on = comm_of(comm);                            \
        return result;                                              \
    }                                                               \
    EXPORT(name);                                                   \
    EXPORT(comm_##name)
// NOLINTEND(bugprone-macro-parentheses)

enum phase {
    PHASE_BEFORE_INIT,
    PHASE_RUNNING,
    PHASE_AFTER_FINALIZE,
    PHASE_FAILED, /* the error function runs, in the middle of something, before the job ends */
    PHASE_FORKED, /* this is a child of the rank, and shares its files and its adapter */
};

struct api {
    _Atomic(enum phase) phase;  /* relaxed: the program orders init and finalize with other calls */
    atomic_int profiling_level; /* relaxed: it orders nothing */
    struct comm *allocated, *job_comm, *default_comm; /* the three roles */
    struct comm *everyone;
    struct flags flags;
    bool skips_first_barrier; /* set before init by a tool that will try the connections itself */
};

extern struct api api;

/* Whether the thread level lets no other thread communicate. */
extern _Thread_local bool api_is_only_thread;

static inline enum phase api_phase(void)
{
    return atomic_load_explicit(&api.phase, memory_order_relaxed);
}

/* Whenever the phase or the level of profiling has changed. */
void api_update_fast_path(void);

static inline void api_set_phase(enum phase phase)
{
    atomic_store_explicit(&api.phase, phase, memory_order_relaxed);
    api_update_fast_path();
}

/* Whether the library is running, and api_enter and api_leave have nothing to do. */
static ALWAYS_INLINE bool api_is_fast(void)
{
    return likely(atomic_load_explicit(&lock.is_bypassed, memory_order_relaxed));
}

enum error_kind {
    ERROR_OF_USAGE,  /* ends the job, unless there is an error function */
    ERROR_OF_HANDLE, /* the same, but it is recorded in the handle and not for the rank */
    ERROR_SOFT,      /* for what a program can handle */
};

/* Returns `status`. */
COLD PRINTF_LIKE(4, 5) QMP_status_t
    api_error(enum error_kind kind, const char *call, QMP_status_t status, const char *format, ...);

#define usage_error(...) api_error(ERROR_OF_USAGE, __VA_ARGS__)
#define soft_error(...) api_error(ERROR_SOFT, __VA_ARGS__)

COLD void wrong_phase_error(const char *call);

/* The handler of `fatal`. */
COLD _Noreturn void end_failed_job(int status);

/* This rank's last error, leaving out those of a handle's operation. */
QMP_status_t last_general_error(void);

const char *status_in_words(QMP_status_t status);

/* Like all the checks, it has reported the usage error by the time that it returns a status. */
static inline QMP_status_t check_running(const char *call)
{
    if (likely(api_phase() == PHASE_RUNNING))
        return QMP_SUCCESS;
    wrong_phase_error(call);
    return QMP_NOT_INITED;
}

static inline QMP_status_t check_pointer(const char *call, const void *pointer, const char *name)
{
    if (likely(pointer))
        return QMP_SUCCESS;
    usage_error(call, QMP_INVALID_ARG, "%s is NULL", name);
    return QMP_INVALID_ARG;
}

static inline QMP_status_t check_count(const char *call, int count, const char *name)
{
    return likely(count >= 0)
               ? QMP_SUCCESS
               : usage_error(call, QMP_INVALID_ARG, "%s is negative: %d", name, count);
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
    return usage_error(call, QMP_NODE_OUTRANGE, "there is no node %d: they go from 0 to %d", node,
                       comm->size - 1);
}

/* An array with an item for each of `axes` axes. */
static inline QMP_status_t check_axes(const char *call, const int array[], const char *name,
                                      int axes)
{
    if (axes <= AXES_MAX)
        return check_array(call, array, name, axes);
    usage_error(call, QMP_INVALID_ARG, "%d dimensions are more than the limit of %d", axes,
                AXES_MAX);
    return QMP_INVALID_ARG;
}

static inline struct comm *comm_of(QMP_comm_t comm)
{
    return (struct comm *)comm;
}

COLD QMP_status_t dead_comm_error(const char *call, const struct comm *comm);

static inline QMP_status_t check_comm(const char *call, const struct comm *comm)
{
    QMP_status_t status = check_running(call);

    if (status ||
        likely(comm && slab_is_live(&comm_records, comm) && (!comm->is_freed || comm->roles)))
        return status;
    dead_comm_error(call, comm);
    return QMP_INVALID_ARG;
}

/* The buffer of a collective. */
QMP_status_t check_data(const char *call, const struct comm *comm, const void *data, size_t bytes);

static inline QMP_status_t check_topology(const char *call, const struct comm *comm)
{
    QMP_status_t status = check_comm(call, comm);

    if (status || likely(comm->topology.axes))
        return status;
    return usage_error(call, QMP_INVALID_TOPOLOGY, "no logical topology has been declared");
}

/* Freeing is always allowed, but does nothing where the library's state is not ours to change. */
static inline bool may_free(void)
{
    return likely(api_phase() <= PHASE_AFTER_FINALIZE);
}

void create_first_comms(void);

/* Makes `comm` the allocated, the job or the default communicator. */
void give_role(struct comm **role, struct comm *comm);

/* One with no axes if the call is a usage error. */
const struct topology *topology_of(const char *call, const struct comm *comm);

/* In the axis order of -qmp-logic-map. */
QMP_status_t declare_default_topology(const char *call, const int dims[], int ndim);

/* For QMP_get_total_qmp_time. They do nothing unless the program is profiling. */
void stopwatch_start(void);
void stopwatch_stop(void);

static inline bool is_profiling(void)
{
    return unlikely(atomic_load_explicit(&api.profiling_level, memory_order_relaxed) > 0);
}

void api_enter_slow(void);
void api_leave_slow(void);

/* After api_enter_slow, for a call that only looks, and so is to do no work for a GPU. */
void api_leave_query(void);

static ALWAYS_INLINE void api_enter(void)
{
    if (!api_is_fast())
        api_enter_slow();
}

void api_enter_wait_slow(const char *call);

/* For a call that waits for other ranks. */
static ALWAYS_INLINE void api_enter_wait(const char *call)
{
    if (!api_is_fast())
        api_enter_wait_slow(call);
}

static ALWAYS_INLINE void api_leave(void)
{
    if (!api_is_fast())
        api_leave_slow();
}
