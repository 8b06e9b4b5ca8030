#include "library.h"

#include <stdarg.h>
#include <stdio.h>

void bench_fatal(const char *format, ...)
{
    char cause[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    library_abort(cause);
}
