/*
 * The memory monitor: learns from userfaultfd when pages of the process are unmapped, moved or
 * discarded, with no hook on malloc or on any system call.
 *
 * The kernel holds up the thread that does such a thing until the event has been read, so a thread
 * of ours does nothing but read. It must never allocate or free: the thread that it would wait for
 * may be the one that waits for it. All calls here need the library's lock, unless they say not.
 */
#pragma once

#include "base/errmsg.h"

#include <stdatomic.h>

/* Whole pages. */
struct interval {
    uintptr_t start, end;
};

static inline bool intervals_overlap(struct interval a, struct interval b)
{
    return a.start < b.end && b.start < a.end;
}

static inline bool interval_covers(struct interval outer, struct interval inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline struct interval interval_hull(struct interval a, struct interval b)
{
    return (struct interval){min_size(a.start, b.start), max_size(a.end, b.end)};
}

enum { MONITOR_EVENTS_MAX = 64 };

struct monitor_event {
    struct interval pages;
    /* A discard is reported beforehand, and nothing says when the pages have really gone. */
    bool is_discard;
};

/* `on_event` runs in the monitor's thread, before the thread that has caused the event goes on. */
bool monitor_open(void (*on_event)(void), struct errmsg *err);
void monitor_close(void);

/* In a forked child, whose copy of the descriptor would keep the watch alive. */
void monitor_disown(void);

/*
 * Watches `buffer`, which the caller knows to stay mapped during the call. `surroundings` covers
 * it, and shrinks to what is watched too. Only private anonymous memory can be: the pages of a
 * file or of shared memory can be replaced without any event.
 */
bool monitor_watch(struct interval buffer, struct interval *surroundings, struct errmsg *err);

/*
 * An unmapping is reported afterwards, so one thread may reuse an address while another's event is
 * still on its way. False while that may be so. It takes a system call, and must come before the
 * events are read.
 */
bool monitor_is_up_to_date(void);

extern atomic_bool monitor_has_read;

/* Needs no lock. Sequentially consistent, for callers whose `on_event` changes a flag of theirs. */
static inline bool monitor_has_events(void)
{
    return atomic_load_explicit(&monitor_has_read, memory_order_seq_cst);
}

/* Returns how many there were. When there have been too many, the last one stands for several. */
size_t monitor_take_events(struct monitor_event events[MONITOR_EVENTS_MAX]);
