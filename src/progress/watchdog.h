/*
 * What keeps a wait from being a silent hang. Ten times a second, a waiting rank notes whether
 * anything has happened. If not, it looks whether its launcher and the peers on its host still
 * live, and after QMP_STALL_TIME it has a report due. Transports watch the peers on other hosts.
 */
#pragma once

#include "base/compiler.h"

struct vigil {
    uint64_t events;
    uint64_t quiet;   /* nanoseconds of waiting since the last event */
    bool has_waited;  /* in vain, since the last look */
    bool owes_report; /* which the waiter makes, since it knows what for; see stall.h */
};

extern struct vigil vigil;

static inline void vigil_note_event(void)
{
    vigil.events++;
}

/* From the progress loop, at least ten times a second while the rank waits. */
void vigil_keep(uint64_t now);

/* The same while the rank waits in a fence of the launcher. It needs no lock. */
void vigil_keep_in_fence(uint64_t waited);

/* Ranks of this host that are to be watched in fences, when there may be no peers. */
void vigil_watch_in_fences(size_t place, int rank, int pid);

/* Ends the job if QMP_STALL_FATAL says so. */
void vigil_end_report(void);
