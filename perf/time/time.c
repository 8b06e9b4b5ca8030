/*
 * A library to preload, which says how long a program spends inside any shared libqmp. QMP over MPI
 * usually lacks the PQMP_ names, so it finds each function with the dynamic linker.
 */
#include "base/clock.h"
#include "base/compiler.h"
#include "calls.h"

#include <dlfcn.h>
#include <qmp.h>
#include <stdatomic.h>
#include <stdlib.h>

enum kind { MEMORY, DECLARATIONS, STARTS, WAITS, COLLECTIVES, KINDS };

static const char *const kind_names[KINDS] = {"memory", "declarations", "starts", "waits",
                                              "collectives"};

/* Relaxed: the program orders its threads' calls before finalize. */
static _Atomic uint64_t calls[KINDS], nanoseconds[KINDS];

/* QMP over MPI calls its own entry points, and only the outermost call counts. */
static _Thread_local __attribute__((tls_model("initial-exec"))) unsigned depth;

static uint64_t init_time, clock_cost;

/* Lazily, since processes without a libqmp inherit the preload too. */
static void *find_next(_Atomic(void *) *known, const char *name)
{
    void *function = atomic_load_explicit(known, memory_order_relaxed);

    if (function)
        return function;
    if (!(function = dlsym(RTLD_NEXT, name))) {
        fprintf(stderr, "libqmp-time.so: no library after it has %s; put it first in LD_PRELOAD\n",
                name);
        exit(1);
    }
    atomic_store_explicit(known, function, memory_order_relaxed);
    return function;
}

#define NEXT(name)                                                 \
    __extension__({                                                \
        static _Atomic(void *) known;                              \
        (__typeof__(QMP_##name) *)find_next(&known, "QMP_" #name); \
    })

static uint64_t enter(void)
{
    return depth++ ? 0 : clock_now();
}

static void leave(enum kind kind, uint64_t start)
{
    if (--depth)
        return;
    atomic_fetch_add_explicit(&nanoseconds[kind], clock_now() - start, memory_order_relaxed);
    atomic_fetch_add_explicit(&calls[kind], 1, memory_order_relaxed);
}

// NOLINTBEGIN(bugprone-macro-parentheses): these are types and lists of parameters
#define WRAP(kind, type, name, parameters, arguments) \
    type QMP_##name parameters                        \
    {                                                 \
        __typeof__(QMP_##name) *next = NEXT(name);    \
        uint64_t start = enter();                     \
        type returned = next arguments;               \
                                                      \
        leave(kind, start);                           \
        return returned;                              \
    }

#define WRAP_VOID(kind, name, parameters, arguments) \
    void QMP_##name parameters                       \
    {                                                \
        __typeof__(QMP_##name) *next = NEXT(name);   \
        uint64_t start = enter();                    \
                                                     \
        next arguments;                              \
        leave(kind, start);                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define WRAP_BOTH(kind, type, name, parameters, arguments)                           \
    WRAP(kind, type, name, parameters, arguments)                                    \
    WRAP(kind, type, comm_##name, (QMP_comm_t comm, WITHOUT_PARENTHESES parameters), \
         (comm, WITHOUT_PARENTHESES arguments))

TIMED_CALLS(WRAP, WRAP_VOID, WRAP_BOTH)

/* What a call that does nothing would seem to take. The best batch is one without an interrupt. */
static uint64_t measure_clock_cost(void)
{
    enum { BATCHES = 16, READINGS = 64 };
    uint64_t least = UINT64_MAX;

    for (int batch = 0; batch < BATCHES; batch++) {
        uint64_t start = clock_now(), now = start;

        for (int i = 0; i < READINGS; i++)
            now = clock_now();
        if (now - start < least)
            least = now - start;
    }
    return least / READINGS;
}

/* The barrier keeps a rank's late start out of the others' first call. */
QMP_status_t QMP_init_msg_passing(int *argc, char ***argv, QMP_thread_level_t required,
                                  QMP_thread_level_t *provided)
{
    depth++;
    QMP_status_t status = NEXT(init_msg_passing)(argc, argv, required, provided);

    if (status == QMP_SUCCESS) {
        clock_cost = measure_clock_cost();
        NEXT(comm_barrier)(NEXT(comm_get_allocated)());
        init_time = clock_now();
    }
    depth--;
    return status;
}

struct totals {
    double calls[KINDS], seconds[KINDS], run_seconds;
};

static struct totals own_totals(void)
{
    struct totals own = {.run_seconds = (double)(clock_now() - init_time) / SECOND};

    for (int kind = 0; kind < KINDS; kind++) {
        uint64_t count = atomic_load_explicit(&calls[kind], memory_order_relaxed);
        uint64_t time = atomic_load_explicit(&nanoseconds[kind], memory_order_relaxed);
        uint64_t of_clock = count * clock_cost;

        own.calls[kind] = (double)count;
        own.seconds[kind] = time > of_clock ? (double)(time - of_clock) / SECOND : 0;
    }
    return own;
}

static void print_means(const struct totals *sum, int ranks)
{
    double inside = 0;

    fprintf(stderr, "Time inside QMP, as the mean of %d rank%s:\n", ranks, ranks == 1 ? "" : "s");
    for (int kind = 0; kind < KINDS; kind++) {
        fprintf(stderr, "  %-12s %12.6f s in %.0f calls\n", kind_names[kind],
                sum->seconds[kind] / ranks, sum->calls[kind] / ranks);
        inside += sum->seconds[kind];
    }
    fprintf(stderr, "  %-12s %12.6f s of %.6f s between init and finalize\n", "all", inside / ranks,
            sum->run_seconds / ranks);
}

void QMP_finalize_msg_passing(void)
{
    depth++;
    if (init_time) {
        struct totals totals = own_totals();
        QMP_comm_t all = NEXT(comm_get_allocated)();

        NEXT(comm_sum_double_array)(all, totals.calls, KINDS);
        NEXT(comm_sum_double_array)(all, totals.seconds, KINDS);
        NEXT(comm_sum_double)(all, &totals.run_seconds);
        if (NEXT(comm_is_primary_node)(all))
            print_means(&totals, NEXT(comm_get_number_of_nodes)(all));
        init_time = 0;
    }
    NEXT(finalize_msg_passing)();
    depth--;
}
