#include "base/log.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SHORT_LINE_BYTES = 1024 };

void (*log_listener)(const char *kind, const char *text);

static int own_rank, job_size;
static void (*fatal_handler)(int status);

/* Relaxed: neither orders any other access. */
static atomic_int requested_verbosity, forced_verbosity = -1;

const char *host_name(void)
{
    static _Thread_local char name[HOST_NAME_BYTES];

    if (!name[0] && gethostname(name, sizeof name - 1) != 0)
        return "unknown";
    return name;
}

void log_identify(int rank, int size)
{
    own_rank = rank;
    job_size = size;
}

int log_request_verbosity(int level)
{
    return atomic_exchange_explicit(&requested_verbosity, level, memory_order_relaxed);
}

void log_force_verbosity(int level)
{
    atomic_store_explicit(&forced_verbosity, level, memory_order_relaxed);
}

int log_verbosity(void)
{
    int forced = atomic_load_explicit(&forced_verbosity, memory_order_relaxed);

    return forced >= 0 ? forced : atomic_load_explicit(&requested_verbosity, memory_order_relaxed);
}

/* One fwrite, so that lines of different threads never mix. `line` has room for a newline. */
static void write_line(FILE *stream, char *line, size_t length)
{
    line[length] = '\n';
    fwrite(line, 1, length + 1, stream);
    fflush(stream);
}

int log_line(FILE *stream, const char *kind, const char *format, va_list values)
{
    char line[SHORT_LINE_BYTES];
    size_t prefix = (size_t)snprintf(line, sizeof line, "QMP m%d,n%d@%s%s: ", own_rank, job_size,
                                     host_name(), kind);
    va_list first_try;

    va_copy(first_try, values);
    int length = vsnprintf(line + prefix, sizeof line - prefix, format, first_try);

    va_end(first_try);
    if (length < 0)
        return length;
    if (log_listener)
        log_listener(kind, line + prefix);
    size_t total = prefix + (size_t)length;
    char *long_line = total < sizeof line ? NULL : malloc(total + 1);

    if (long_line) {
        memcpy(long_line, line, prefix);
        vsnprintf(long_line + prefix, (size_t)length + 1, format, values);
        write_line(stream, long_line, total);
        free(long_line);
    } else {
        write_line(stream, line, min_size(total, sizeof line - 1));
    }
    return length;
}

void log_error(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    log_line(stderr, " error", format, values);
    va_end(values);
}

void log_warning(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    log_line(stderr, " warning", format, values);
    va_end(values);
}

void log_detail(int level, const char *format, ...)
{
    va_list values;

    if (log_verbosity() < level)
        return;
    va_start(values, format);
    log_line(stderr, " info", format, values);
    va_end(values);
}

void fatal_set_handler(void (*handler)(int status))
{
    fatal_handler = handler;
}

void fatal(int status, const char *format, ...)
{
    va_list values;

    /* The cause may be that the launcher has died, and with it the reader of our output. */
    signal(SIGPIPE, SIG_IGN);
    va_start(values, format);
    log_line(stderr, " error", format, values);
    va_end(values);
    if (fatal_handler)
        fatal_handler(status);
    _exit(EXIT_FAILURE);
}
