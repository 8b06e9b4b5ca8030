/* What the libFuzzer targets share. */
#pragma once

#include "base/compiler.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* In memory of just its length, so that a read past its end is found. The caller frees it. */
static inline char *text_from(const uint8_t *data, size_t size)
{
    char *text = strndup(size ? (const char *)data : "", size);

    REQUIRE(text);
    return text;
}
