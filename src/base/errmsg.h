/* Why something failed, in words, on its way up to a caller that knows what to do about it. */
#pragma once

#include "base/compiler.h"

struct errmsg {
    char text[768];
};

/* Always returns false, so that a failing function can end with `return errmsg_set(...)`. */
COLD PRINTF_LIKE(2, 3) bool errmsg_set(struct errmsg *err, const char *format, ...);

COLD PRINTF_LIKE(2, 3) void errmsg_append(struct errmsg *err, const char *format, ...);
