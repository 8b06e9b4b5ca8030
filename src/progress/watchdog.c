#include "progress/watchdog.h"

#include "base/clock.h"
#include "coll/task.h"
#include "job/job.h"
#include "match/budget.h"
#include "rte/rte.h"
#include "sys/process.h"

#include <qmp.h>

#define LOOK_INTERVAL (100 * MILLISECOND)

/* The launcher's exit status says more than ours, so it gets to see the death first. */
#define DEATH_DELAY (300 * MILLISECOND)

/* A rank may leave a fence, and end, before the launcher has let us out of it. */
#define DEATH_DELAY_IN_FENCE (4 * SECOND)

/* A look at a process takes system calls, so a job that is getting on makes few. */
enum { PEERS_PER_QUIET_LOOK = 64, LOOKS_PER_LAUNCHER_CHECK = 10 };

struct vigil vigil;

static uint64_t report_time; /* of quiet; 0 for the setting's */

static struct {
    int rank, pid;
    uint64_t found_dead; /* how long the fence had lasted then, or 0 */
} fence_mates[2];

static _Noreturn void report_death(int rank)
{
    fatal(QMP_CH_TIMEOUT,
          "rank %d on %s has lost rank %d on %s: its process has ended without "
          "QMP_finalize_msg_passing. It was killed, has crashed, or has exited",
          job.rank, host_name(), rank, host_name());
}

static void check_peers(size_t count, uint64_t now)
{
    if (peers.dead && now - peers.death_time >= DEATH_DELAY)
        report_death(peers.dead->rank);
    for (; count && !peers.dead && peers.all; count--) {
        struct peer *peer = peers.next_watched ? peers.next_watched : peers.all;

        if (peer->pid && process_has_ended(peer->pid)) {
            peers.dead = peer;
            peers.death_time = now;
        }
        if (!(peers.next_watched = peer->next))
            return;
    }
}

static void check_launcher(void)
{
    if (rte_has_gone())
        fatal(QMP_RTENV_ERR, "rank %d on %s has lost its launcher, which was killed or has crashed",
              job.rank, host_name());
}

/* Reports come at doubling intervals. */
static bool is_due(uint64_t quiet, uint64_t *next)
{
    uint64_t first = (uint64_t)job.settings.stall_time * MICROSECOND;

    if (!first || quiet < max_size(*next, first))
        return false;
    *next = 2 * quiet;
    return true;
}

void vigil_keep(uint64_t now)
{
    static uint64_t last_look, events_seen;
    static unsigned looks;

    if (now - last_look < LOOK_INTERVAL)
        return;
    /* A longer gap was spent outside the library, or stopped. */
    uint64_t step = min_size(now - last_look, 2 * LOOK_INTERVAL);
    bool is_quiet = vigil.events == events_seen;

    last_look = now;
    events_seen = vigil.events;
    if (!is_quiet) {
        vigil.quiet = report_time = 0;
        vigil.owes_report = false;
    }
    if (is_quiet || ++looks % LOOKS_PER_LAUNCHER_CHECK == 0)
        check_launcher();
    calls_compare();
    tasks_wake_all();
    if (!vigil.has_waited)
        return;
    vigil.has_waited = false;
    budget_keep_watch(step);
    vigil.quiet += is_quiet ? step : 0;
    vigil.owes_report |= is_due(vigil.quiet, &report_time);
    check_peers(is_quiet ? PEERS_PER_QUIET_LOOK : 1, now);
}

void vigil_watch_in_fences(size_t place, int rank, int pid)
{
    fence_mates[place].rank = rank;
    fence_mates[place].pid = pid;
}

void vigil_keep_in_fence(uint64_t waited)
{
    static uint64_t next_report;

    if (!waited) {
        next_report = fence_mates[0].found_dead = fence_mates[1].found_dead = 0;
        return;
    }
    check_launcher();
    for (size_t i = 0; i < COUNT_OF(fence_mates); i++) {
        uint64_t *found_dead = &fence_mates[i].found_dead;

        if (!*found_dead && fence_mates[i].pid && process_has_ended(fence_mates[i].pid))
            *found_dead = waited;
        if (*found_dead && waited - *found_dead >= DEATH_DELAY_IN_FENCE)
            report_death(fence_mates[i].rank);
    }
    if (!is_due(waited, &next_report))
        return;
    log_warning("no progress for %.0f s in %s: the launcher's barrier has not ended, so some rank "
                "has not got there, or has died",
                (double)waited / (double)SECOND,
                call_name(job.is_finalizing ? COLLECTIVE_FINALIZE : COLLECTIVE_INIT));
    vigil_end_report();
}

void vigil_end_report(void)
{
    /* A job that has finished may have to wait for hours for the others. */
    if (job.settings.stall_fatal && !(job.is_finalizing && job.has_subjobs))
        fatal(QMP_TIMEOUT,
              "rank %d on %s has made no progress for QMP_STALL_TIME, and QMP_STALL_FATAL is on",
              job.rank, host_name());
}
