/*
 * What keeps a wait from being a silent hang. Ten times a second, a waiting rank notes whether
 * anything has happened. If not, it checks that its launcher and the peers on its host still live,
 * and after QMP_STALL_TIME it has a report due. Transports watch the peers on other hosts.
 */
#pragma once

#include "base/clock.h"
#include "base/errmsg.h"

#define WATCHDOG_INTERVAL (100 * MILLISECOND)

struct watchdog {
    uint64_t events;
    uint64_t quiet;   /* nanoseconds of waiting since the last event */
    bool has_waited;  /* in vain, since the last check */
    bool owes_report; /* which the waiter asks for, since it knows what it waits for */
};

extern struct watchdog watchdog;

static inline void watchdog_note_event(void)
{
    watchdog.events++;
}

/* From the progress loop, at least ten times a second while the rank waits. */
void watchdog_tick(uint64_t now);

/* The same while the rank waits in a fence of the launcher. It needs no lock. */
void watchdog_tick_in_fence(uint64_t waited);

/* A fence has no peers to watch, so it watches the ranks before and after this one. */
bool watchdog_find_neighbours(struct errmsg *err);

/* Ends the job if QMP_STALL_FATAL says so. */
void watchdog_end_report(void);

/* For a wait that is outside the library: ends the job if a peer on this host has died. */
void watchdog_check_peers(uint64_t now);
