#include "api/api.h"

#include "base/log.h"
#include "config/settings.h"
#include "rte/rte.h"

#include <stdlib.h>

static PRINTF_LIKE(4, 0) int print(const char *call, FILE *stream, const char *kind,
                                   const char *format, va_list values)
{
    if (check_pointer(call, stream, "the stream") || check_pointer(call, format, "the format"))
        return -1;
    return log_line(stream, kind, format, values);
}

/* Init reads QMP_VERBOSE, and refuses a wrong value; until then we have to look for ourselves. */
static int verbosity(void)
{
    struct settings settings;
    struct errmsg ignored;

    if (api_phase() == PHASE_BEFORE_INIT &&
        settings_load(&settings, process_environment, RANK_UNKNOWN, 1, &ignored))
        log_force_verbosity((int)settings.verbose);
    return log_verbosity();
}

PRINTF_LIKE(1, 2) int PQMP_printf(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    int length = print(CALL, stdout, "", format, values);

    va_end(values);
    return length;
}
EXPORT(printf);

PRINTF_LIKE(2, 3) int PQMP_fprintf(FILE *stream, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    int length = print(CALL, stream, "", format, values);

    va_end(values);
    return length;
}
EXPORT(fprintf);

PRINTF_LIKE(1, 2) int PQMP_info(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    int length = print(CALL, stdout, " info", format, values);

    va_end(values);
    return length;
}
EXPORT(info);

PRINTF_LIKE(2, 3) int PQMP_info_at(int level, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    int length = verbosity() < level ? 0 : print(CALL, stdout, " info", format, values);

    va_end(values);
    return length;
}
EXPORT(info_at);

PRINTF_LIKE(1, 2) int PQMP_error(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    int length = print(CALL, stderr, " error", format, values);

    va_end(values);
    return length;
}
EXPORT(error);

PRINTF_LIKE(1, 2) void PQMP_error_exit(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    print(CALL, stderr, " error", format, values);
    va_end(values);
    rte_abort(EXIT_FAILURE);
}
EXPORT(error_exit);

PRINTF_LIKE(2, 3) void PQMP_fatal(int node, const char *format, ...)
{
    va_list values;
    char *text;

    va_start(values, format);
    if (!format || vasprintf(&text, format, values) < 0)
        text = "no reason given";
    va_end(values);
    log_error("node %d is at fault: %s", node, text);
    rte_abort(EXIT_FAILURE);
}
EXPORT(fatal);

ENTRY_POINT(int, verbose, (int level), log_request_verbosity(level));
