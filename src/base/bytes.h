#pragma once

#include "base/compiler.h"

#include <string.h>

/* memcpy, without the call for a word or two, and fine with NULL when there is nothing to copy. */
static inline void copy_bytes(char *to, const char *from, size_t bytes)
{
    if (bytes >= 8 && bytes <= 16) {
        memcpy(to, from, 8);
        memcpy(to + bytes - 8, from + bytes - 8, 8);
    } else if (bytes) {
        memcpy(to, from, bytes);
    }
}
