/* Failures that no completion would show: the device's events, and peers that have gone silent. */
#pragma once

#include "state.h"

bool health_open(struct verbs *verbs);
bool health_check(struct verbs *verbs, uint64_t now);

/* Waits, briefly, until this many queue pairs have let go of the shared receive queue. */
void health_await_drained(struct verbs *verbs, uint32_t count);
