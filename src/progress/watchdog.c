#include "progress/watchdog.h"

#include "job/job.h"
#include "match/budget.h"
#include "rte/rte.h"
#include "sys/process.h"
#include "wireup/proc_info.h"

#include <qmp.h>

/* The launcher's exit status says more than ours, so it gets to see the death first. */
#define DEATH_DELAY (300 * MILLISECOND)

/* A rank may leave a fence, and end, before the launcher has let us out of it. */
#define DEATH_DELAY_IN_FENCE (4 * SECOND)

/* Checking a process takes system calls, so a job that is getting on makes few. */
enum { PEERS_PER_QUIET_CHECK = 64, CHECKS_PER_LAUNCHER_CHECK = 10 };

struct watchdog watchdog;

static uint64_t report_time; /* of quiet; 0 for the setting's */

static struct {
    int rank, pid;
    uint64_t found_dead; /* how long the fence had lasted then, or 0 */
} neighbours[2];

static _Noreturn void report_death(int rank)
{
    fatal(QMP_CH_TIMEOUT,
          "rank %d on %s has lost rank %d on %s: its process has ended without "
          "QMP_finalize_msg_passing. It was killed, has crashed, or has exited",
          job.rank, host_name(), rank, host_name());
}

static void check_peers(size_t count, uint64_t now)
{
    static struct peer *next, *dead;
    static uint64_t death_time;

    if (dead && now - death_time >= DEATH_DELAY)
        report_death(dead->rank);
    for (; count && !dead && peers.all; count--) {
        struct peer *peer = next ? next : peers.all;

        if (peer->pid && process_has_ended(peer->pid)) {
            dead = peer;
            death_time = now;
        }
        if (!(next = peer->next))
            return;
    }
}

void watchdog_check_peers(uint64_t now)
{
    check_peers(PEERS_PER_QUIET_CHECK, now);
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

void watchdog_tick(uint64_t now)
{
    static uint64_t last_check, events_seen;
    static unsigned checks;

    if (now - last_check < WATCHDOG_INTERVAL)
        return;
    /* A longer gap was spent outside the library, or stopped. */
    uint64_t step = min_size(now - last_check, 2 * WATCHDOG_INTERVAL);
    bool is_quiet = watchdog.events == events_seen;

    last_check = now;
    events_seen = watchdog.events;
    if (!is_quiet) {
        watchdog.quiet = report_time = 0;
        watchdog.owes_report = false;
    }
    if (is_quiet || ++checks % CHECKS_PER_LAUNCHER_CHECK == 0)
        check_launcher();
    if (!watchdog.has_waited)
        return;
    watchdog.has_waited = false;
    budget_tick(step);
    watchdog.quiet += is_quiet ? step : 0;
    watchdog.owes_report |= is_due(watchdog.quiet, &report_time);
    check_peers(is_quiet ? PEERS_PER_QUIET_CHECK : 1, now);
}

bool watchdog_find_neighbours(struct errmsg *err)
{
    struct proc_info info;

    for (size_t i = 0; i < COUNT_OF(neighbours); i++) {
        neighbours[i].rank = (job.rank + (i ? 1 : job.size - 1)) % job.size;
        if (!proc_info_look_up(neighbours[i].rank, &info, err))
            return false;
        neighbours[i].pid = proc_info_local_pid(&info);
    }
    return true;
}

void watchdog_tick_in_fence(uint64_t waited)
{
    static uint64_t next_report;

    if (!waited) {
        next_report = neighbours[0].found_dead = neighbours[1].found_dead = 0;
        return;
    }
    check_launcher();
    for (size_t i = 0; i < COUNT_OF(neighbours); i++) {
        uint64_t *found_dead = &neighbours[i].found_dead;

        if (!*found_dead && neighbours[i].pid && process_has_ended(neighbours[i].pid))
            *found_dead = waited;
        if (*found_dead && waited - *found_dead >= DEATH_DELAY_IN_FENCE)
            report_death(neighbours[i].rank);
    }
    if (!is_due(waited, &next_report))
        return;
    log_warning("no progress for %.0f s in %s: the launcher's barrier has not ended, so some rank "
                "has not got there, or has died",
                (double)waited / (double)SECOND,
                job.is_finalizing ? "QMP_finalize_msg_passing" : "QMP_init_msg_passing");
    watchdog_end_report();
}

void watchdog_end_report(void)
{
    /* A job that has finished may have to wait for hours for the others. */
    if (job.settings.stall_fatal && !(job.is_finalizing && job.has_subjobs))
        fatal(QMP_TIMEOUT,
              "rank %d on %s has made no progress for QMP_STALL_TIME, and QMP_STALL_FATAL is on",
              job.rank, host_name());
}
