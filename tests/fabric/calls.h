/* What the functions of libibverbs share. Each process has one adapter, with one port. */
#pragma once

#include "clock.h"
#include "network.h"

#include <stdlib.h>
#include <string.h>

#define NEW(type, ...) duplicate(&(type){__VA_ARGS__}, sizeof(type))
#define PAIR(qp) (&fabric->pairs[(qp)->handle])
#define QUEUE(queue) (&fabric->queues[(queue)->handle])

extern const struct ibv_context_ops fast_path;

void raise_async_event(struct ibv_context *context, struct ibv_async_event event);

static inline void *duplicate(const void *object, size_t bytes)
{
    void *copy = malloc(bytes);

    if (!copy)
        violation("there is no memory for an object of %zu bytes", bytes);
    return memcpy(copy, object, bytes);
}

/* Takes the lock, and brings the network up to the time that it returns. */
static inline int64_t call_begin(void)
{
    int64_t now = clock_enter();

    fabric_lock();
    if (fabric->next_event <= now)
        network_advance(now);
    return now;
}

static inline void call_end(int64_t cost)
{
    fabric_unlock();
    clock_leave(cost);
}
