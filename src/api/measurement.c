/* Time, counters and the version. */
#include "api/api.h"

#include "base/clock.h"
#include "base/counters.h"

#include <string.h>

ENTRY_POINT(double, time, (void), (double)clock_now() / SECOND);

/* Relaxed: a sum that orders nothing. Threads that are inside at once each add their time. */
static _Atomic uint64_t nanoseconds_inside;
static _Thread_local uint64_t entry_time;

void stopwatch_start(void)
{
    if (is_profiling())
        entry_time = clock_now();
}

void stopwatch_stop(void)
{
    if (!is_profiling())
        return;
    if (entry_time)
        atomic_fetch_add_explicit(&nanoseconds_inside, clock_now() - entry_time,
                                  memory_order_relaxed);
    entry_time = 0;
}

int PQMP_profcontrol(int level)
{
    int previous = atomic_exchange_explicit(&api.profiling_level, level, memory_order_relaxed);

    api_update_fast_path();
    return previous;
}
EXPORT(profcontrol);

ENTRY_POINT(double, get_total_qmp_time, (void),
            (double)atomic_load_explicit(&nanoseconds_inside, memory_order_relaxed) / SECOND);

void PQMP_reset_total_qmp_time(void)
{
    atomic_store_explicit(&nanoseconds_inside, 0, memory_order_relaxed);
}
EXPORT(reset_total_qmp_time);

ENTRY_POINT(const char *, version_str, (void), API_VERSION_TEXT);
ENTRY_POINT(int, version_int, (void), API_VERSION_NUMBER);
ENTRY_POINT(const char *, release_str, (void), RELEASE_TEXT);
ENTRY_POINT(int, release_int, (void), QMP_RELEASE);
ENTRY_POINT(const char *, get_counter_name, (int index),
            index >= 0 && index < COUNTERS ? counter_names[index] : NULL);

QMP_status_t PQMP_get_counter(const char *name, uint64_t *value)
{
    QMP_status_t status = check_running(CALL);

    if (status || (status = check_pointer(CALL, name, "the name")) ||
        (status = check_pointer(CALL, value, "the place for the value")))
        return status;
    for (size_t i = 0; i < COUNTERS; i++) {
        if (strcmp(name, counter_names[i]) != 0)
            continue;
        api_enter_slow();
        *value = counter_read((enum counter)i);
        api_leave_query();
        return QMP_SUCCESS;
    }
    return soft_error(CALL, QMP_INVALID_ARG, "there is no counter \"%.100s\"", name);
}
EXPORT(get_counter);
