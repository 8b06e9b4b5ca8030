#include "base/errmsg.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool errmsg_set(struct errmsg *err, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
    return false;
}

void errmsg_append(struct errmsg *err, const char *format, ...)
{
    size_t used = strlen(err->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->text + used, sizeof err->text - used, format, arguments);
    va_end(arguments);
}
