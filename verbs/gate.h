/*
 * A peer may compute for hours, so closing a connection must not need its processor. Each side of
 * an open connection therefore has a gate in registered memory, which the other reads and writes.
 *
 * A side counts whatever it is about to send, and then looks whether its gate is still open. The
 * side that closes shuts that gate, and then reads the count. So either the sender sees the shut
 * gate, or the closer sees the count and waits for the packet. To spare the sender a fence, the
 * closer waits far longer than a store stays in a store buffer; see closing.c.
 */
#pragma once

#include "base/compiler.h"

struct gate_totals {
    uint32_t sent, received;
};

struct gate {
    /* All that takes a receive of the peer's, and the gets that have not ended. */
    _Alignas(CACHE_LINE) uint32_t sent;

    /* The peer writes these, in this order. */
    uint32_t is_shut;
    struct gate_totals peer_totals;
    uint32_t is_closed;

    /* Our own buffers for closing. The first is also the source of the peer's two flags. */
    uint32_t is_in_use, peer_sent;
    struct gate_totals totals;
};

static inline void gate_count(struct gate *gate, int change)
{
    __atomic_store_n(&gate->sent, gate->sent + (uint32_t)change, __ATOMIC_RELAXED);
}

static inline bool gate_is_shut(const struct gate *gate)
{
    return __atomic_load_n(&gate->is_shut, __ATOMIC_RELAXED);
}

static inline bool gate_is_closed(const struct gate *gate)
{
    return __atomic_load_n(&gate->is_closed, __ATOMIC_ACQUIRE);
}

/* What has passed must be sent. */
static inline bool gate_pass(struct gate *gate)
{
    gate_count(gate, 1);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (likely(!gate_is_shut(gate)))
        return true;
    gate_count(gate, -1);
    return false;
}
