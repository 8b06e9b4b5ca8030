/* Why something failed, in words, on its way up to a caller that knows what to do about it. */
#pragma once

#include "base/compiler.h"

struct fault {
    char text[768];
};

/* Always returns false, so that a failing function can end with `return fault_set(...)`. */
COLD PRINTF_LIKE(2, 3) bool fault_set(struct fault *fault, const char *format, ...);

COLD PRINTF_LIKE(2, 3) void fault_append(struct fault *fault, const char *format, ...);
