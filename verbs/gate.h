/*
 * A peer may compute for hours, so closing a connection must not need its processor. Each side of
 * an open connection therefore has a gate in registered memory, which the other reads and writes.
 *
 * A side counts whatever it is about to do, and then looks whether its gate is still open. The side
 * that closes shuts that gate, and then reads the count. So either the sender sees the shut gate,
 * or the closer sees the count and waits. To spare the sender a fence, the closer waits far longer
 * than a store stays in a store buffer; see closing.c.
 *
 * A shut gate lets nothing begin. A locked one also keeps a put from sending its immediate.
 */
#pragma once

#include "base/compiler.h"

struct gate_counts {
    uint32_t sent;      /* all that takes a receive of the peer's */
    uint32_t transfers; /* gets that have not ended, and puts whose immediate is not in `sent` */
};

struct gate_totals {
    uint32_t sent, received;
};

struct gate {
    _Alignas(CACHE_LINE) struct gate_counts counts;

    /* The peer writes these, in this order. */
    uint32_t is_shut, is_locked;
    struct gate_totals peer_totals;
    uint32_t is_closed;

    /* Our own buffers for closing. The first is also the source of the peer's flags. */
    uint32_t is_in_use;
    struct gate_counts peer_counts;
    struct gate_totals totals;
};

static inline bool gate_is_shut(const struct gate *gate)
{
    return __atomic_load_n(&gate->is_shut, __ATOMIC_RELAXED);
}

static inline bool gate_is_closed(const struct gate *gate)
{
    return __atomic_load_n(&gate->is_closed, __ATOMIC_ACQUIRE);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes it
static inline bool gate_count_unless(uint32_t *count, const uint32_t *flag)
{
    __atomic_store_n(count, *count + 1, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (likely(!__atomic_load_n(flag, __ATOMIC_RELAXED)))
        return true;
    __atomic_store_n(count, *count - 1, __ATOMIC_RELAXED);
    return false;
}

/* A packet that has passed must be sent. */
static inline bool gate_pass(struct gate *gate)
{
    return gate_count_unless(&gate->counts.sent, &gate->is_shut);
}

static inline bool gate_begin_transfer(struct gate *gate)
{
    return gate_count_unless(&gate->counts.transfers, &gate->is_shut);
}

/* Whoever sees that the last has ended also sees all of their immediates counted. */
static inline void gate_end_transfer(struct gate *gate)
{
    __atomic_store_n(&gate->counts.transfers, gate->counts.transfers - 1, __ATOMIC_RELEASE);
}

/* The same as `gate_pass` for the last request of a put. */
static inline bool gate_pass_immediate(struct gate *gate)
{
    if (!gate_count_unless(&gate->counts.sent, &gate->is_locked))
        return false;
    gate_end_transfer(gate);
    return true;
}
