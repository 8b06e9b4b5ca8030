#include "progress/progress.h"

#include "base/clock.h"
#include "job/job.h"
#include "job/lock.h"
#include "progress/idle.h"
#include "progress/watchdog.h"
#include "regcache/regcache.h"
#include "rte/rte.h"

#include <qmp.h>

#define TICK_INTERVAL MILLISECOND
#define MPI_PROGRESS_INTERVAL (100 * MICROSECOND)

enum { TURNS_PER_CLOCK_READING = 128, SHORT_POLLS_PER_TURN = 127, POLLS_PER_DRAIN = 8 };

struct progress_handlers progress_handlers;
unsigned progress_turns;

static inline void dispatch_packet(struct peer *peer, const char *packet, size_t bytes)
{
    for (const char *end = packet + bytes; packet < end;) {
        const struct frame *frame = (const void *)packet;
        size_t left = (size_t)(end - packet);

        if (unlikely(left < sizeof *frame || left - sizeof *frame < frame->length))
            protocol_error(peer, "a frame that is longer than its packet");
        if (unlikely(frame->type < FRAME_EAGER || frame->type >= FRAME_TYPES))
            protocol_error(peer, "a frame of an unknown type");
        packet += min_size(frame_footprint(frame->length), left);
        progress_handlers.frames[frame->type](peer, frame);
    }
}

static inline void dispatch_event(const struct iface *iface, const struct event *event)
{
    if (unlikely((unsigned)event->rank >= (unsigned)job.size))
        fatal(QMP_BAD_MESSAGE, "%s has delivered data from rank %d, which is not in the job",
              iface->transport->name, event->rank);
    if (likely(event->type == EVENT_PACKET))
        dispatch_packet(peer_of(event->rank), event->packet.data, event->packet.bytes);
    else if (event->type == EVENT_IMMEDIATE)
        progress_handlers.on_immediate(peer_of(event->rank), event->imm);
    else if (event->type == EVENT_TRANSFERRED)
        progress_handlers.on_transferred(event->owner);
}

void progress_dispatch(struct iface *iface, const struct event events[], int count)
{
    if (unlikely(count < 0))
        iface_failed(iface, iface->err_rank);
    /* Activity alone may be a transport's own keep-alive. */
    if (count > 1 || events->type != EVENT_ACTIVITY)
        watchdog_note_event();
    for (int i = 0; i < count; i++)
        dispatch_event(iface, &events[i]);
    peers_flush();
}

static ALWAYS_INLINE int poll_iface(struct iface *iface)
{
    struct event events[EVENTS_PER_POLL];
    int count = iface->transport->poll(iface, events);

    if (count)
        progress_dispatch(iface, events, count);
    return count;
}

INLINED_WHEN_JOINED bool progress_poll_iface(struct iface *iface)
{
    return poll_iface(iface) != 0;
}

void progress_drain(void)
{
    for (size_t i = 0; i < peers.connected_count; i++)
        for (int polls = 0; polls < POLLS_PER_DRAIN; polls++)
            if (poll_iface(peers.connected[i]) < EVENTS_PER_POLL / 2)
                break;
}

INLINED_WHEN_JOINED bool progress_poll(void)
{
    bool heard = false;

    for (size_t i = 0; i < peers.connected_count; i++)
        heard |= progress_poll_iface(peers.connected[i]);
    return heard;
}

static void flush(void)
{
    peers_flush();
}

bool progress(void)
{
    bool heard = progress_poll();

    if (likely(list_is_empty(&hooks.active)) || !hooks_advance(flush))
        return heard;
    watchdog_note_event();
    return true;
}

/* An interface that has no connection yet is polled here, for first contacts. */
NOINLINE void progress_tick(uint64_t now)
{
    static uint64_t next_time;

    if (now < next_time)
        return;
    next_time = now + TICK_INTERVAL;
    for (size_t i = 0; i < job.iface_count; i++) {
        struct iface *iface = job.ifaces[i];

        progress_poll_iface(iface);
        if (iface->transport->tick && !iface->transport->tick(iface, now))
            iface_failed(iface, iface->err_rank);
    }
    for (size_t i = 0; progress_handlers.timers[i]; i++)
        progress_handlers.timers[i](now);
    if (regcache_has_work())
        regcache_progress();
    watchdog_tick(now);
}

/*
 * A peer may be stuck in an MPI call that needs this rank's MPI to move. That is rare, and a
 * program that polls its handles should not pay for it in each poll.
 */
static void let_mpi_progress(uint64_t now)
{
    static uint64_t events_seen, quiet_since;

    if (watchdog.events != events_seen) {
        events_seen = watchdog.events;
        quiet_since = now;
    } else if (now - quiet_since >= MPI_PROGRESS_INTERVAL) {
        quiet_since = now;
        rte_progress();
    }
}

static void back_off(uint64_t now, enum idle_manner manner)
{
    watchdog.has_waited = true;
    let_mpi_progress(now);
    idle_back_off(now, manner);
}

bool progress_is_quiet(void)
{
    for (size_t i = 0; i < job.iface_count; i++) {
        struct iface *iface = job.ifaces[i];
        bool cannot_wake = iface->transport->arm && iface->descriptor < 0;

        if (cannot_wake || (iface->transport->is_quiet && !iface->transport->is_quiet(iface)))
            return false;
    }
    return hooks_are_idle();
}

void progress_test(const size_t *pending)
{
    bool moved = progress();
    uint64_t now = clock_now();

    progress_turns++;
    progress_tick(now);
    if (moved)
        idle_end();
    else if (*pending)
        back_off(now, IDLE_STAY_RUNNABLE);
    if (unlikely(job.uses_gpus))
        progress_handlers.in_wait();
}

void progress_turn(void)
{
    static bool had_short_polls;
    /* They count as turns, or a program that lives on them would put off the timers. */
    bool has_used_them = had_short_polls && hooks.short_polls < 0;
    bool moved = progress();

    if (moved)
        idle_end();
    else
        cpu_relax();
    if (unlikely(++progress_turns % TURNS_PER_CLOCK_READING == 0 || has_used_them ||
                 (idle.is_oversubscribed && !moved))) {
        uint64_t now = clock_now();

        progress_tick(now);
        if (!moved)
            back_off(now, IDLE_MAY_SLEEP);
    }
    if (unlikely(job.uses_gpus))
        progress_handlers.in_wait();
    had_short_polls = list_is_empty(&hooks.active) && !idle.is_oversubscribed && !lock_is_wanted();
    hooks.short_polls = had_short_polls ? SHORT_POLLS_PER_TURN : 0;
    lock_pass_on();
}
