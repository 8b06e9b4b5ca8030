/* Time, counters and the version. */
#include "api/api.h"

#include "base/clock.h"
#include "base/counters.h"

#include <string.h>

double PQMP_time(void)
{
    return (double)clock_now() / SECOND;
}
EXPORT(time);

const char *PQMP_version_str(void)
{
    return API_VERSION_TEXT;
}
EXPORT(version_str);

int PQMP_version_int(void)
{
    return API_VERSION_NUMBER;
}
EXPORT(version_int);

const char *PQMP_get_counter_name(int index)
{
    return index >= 0 && index < COUNTERS ? counter_names[index] : NULL;
}
EXPORT(get_counter_name);

QMP_status_t PQMP_get_counter(const char *name, uint64_t *value)
{
    QMP_status_t status = check_running(CALL);

    if (status || (status = check_pointer(CALL, name, "the name")) ||
        (status = check_pointer(CALL, value, "the place for the value")))
        return status;
    for (size_t i = 0; i < COUNTERS; i++) {
        if (strcmp(name, counter_names[i]) != 0)
            continue;
        api_enter();
        *value = counters[i];
        api_leave();
        return QMP_SUCCESS;
    }
    return setback(CALL, QMP_INVALID_ARG, "there is no counter \"%.100s\"", name);
}
EXPORT(get_counter);
