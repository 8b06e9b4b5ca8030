/*
 * What adapters and wires do with posted requests: a discrete-event simulation that any rank
 * advances, so that data moves while its owners compute. All with the lock held.
 */
#pragma once

#include "fabric.h"

/* The adapter learns of the request at its `time`. */
void network_submit(struct request *send);

void network_advance(int64_t now);

/* Puts a queue pair into the error state. What is on the wire already runs its course. */
void network_fail(struct pair *pair, int64_t now);
