/* For tests of what happens while the program makes no call. */
#pragma once

#include "buffer.h"

enum { TIMEOUT_MS = 30000 };

bool comes_to_look_like(const void *memory, const void *expected, size_t bytes, int milliseconds);

/* A rank that is back in QMP would move its peers' messages too, so ranks meet without it. */
void meet_outside(void);
